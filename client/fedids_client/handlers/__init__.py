"""A site's answers, with one module or folder for each stage of a training, named as in `fedids_protocol.queries`.

Each has a table called `HANDLERS`, and `fedids_client.dispatch` joins them. A handler must leave out of its answer what
its query's `suppression` says.
"""

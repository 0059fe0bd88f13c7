"""The coordinator's side of each stage of a training, named as in `fedids_protocol.queries`.

`fedids_server.engine.stage` says how a stage is written, and `fedids_server.training` runs them in order.
"""

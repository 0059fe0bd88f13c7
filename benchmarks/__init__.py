"""The measurements behind the tables in docs/.

Run one from the repository's root, as in `python -m benchmarks.accuracy.unseen`. It prints its tables, and writes them
into their pages. Its runs are stored, so a second call goes on where the first stopped.
"""

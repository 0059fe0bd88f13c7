"""The stages of a training. Each is a generator that yields questions and is sent their totals."""

"""`fedids compare`: several methods on the same splits."""

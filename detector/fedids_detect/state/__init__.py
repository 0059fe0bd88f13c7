"""detector.sqlite, and what is kept in it."""

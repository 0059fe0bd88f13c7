"""The detector's SQLite store: its schema, its retention limits, and the records and losses that it keeps."""

"""The text formats: CSV, JSON lines and Zeek's logs."""

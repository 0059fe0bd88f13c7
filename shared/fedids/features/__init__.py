"""From a table's columns to binned features. Training and detection share this path."""

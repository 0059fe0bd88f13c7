"""Parsing a table's cells as numbers, categories, times, addresses and tokens."""

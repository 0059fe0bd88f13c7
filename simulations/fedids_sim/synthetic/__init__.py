"""Synthetic traffic, for demonstrations and load tests."""

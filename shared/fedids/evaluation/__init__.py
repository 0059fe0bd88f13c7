"""Metrics, and the contents of metrics.json."""

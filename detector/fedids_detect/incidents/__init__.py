"""Correlating alarming records into incidents."""

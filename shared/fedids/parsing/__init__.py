"""Cells into numbers, text, times and addresses."""

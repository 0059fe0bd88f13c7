"""Dealing a dataset out to simulated sites."""

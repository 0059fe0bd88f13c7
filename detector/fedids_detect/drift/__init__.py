"""Concept drift: whether a site's traffic has moved away from its baseline. `monitor` is the entry point."""

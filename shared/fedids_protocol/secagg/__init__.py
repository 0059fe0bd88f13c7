"""Secure aggregation: fixed-point encoding, pairwise masks, and sets carried inside a sum."""

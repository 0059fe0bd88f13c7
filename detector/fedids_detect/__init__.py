"""A site at work: live input, incidents, alerts, drift, and the store that keeps them."""

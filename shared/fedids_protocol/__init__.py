"""What the coordinator and the sites must agree on: messages, queries, secure aggregation and settings."""

"""The coordinator: it sends queries to the sites, and builds a model from the totals of their answers."""

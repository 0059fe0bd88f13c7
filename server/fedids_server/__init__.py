"""The coordinator: it asks for sums, and builds a model from them."""

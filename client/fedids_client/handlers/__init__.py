"""A site's answers to each stage's queries."""

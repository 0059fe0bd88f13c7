"""A site's part in gradient-boosted trees."""

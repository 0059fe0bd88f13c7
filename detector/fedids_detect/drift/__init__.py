"""Whether traffic has moved away from the site's baseline."""

"""Split a dataset among simulated sites, and into training rows and test rows."""

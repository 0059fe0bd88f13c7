"""A detector's health, for `fedids status` and Prometheus."""

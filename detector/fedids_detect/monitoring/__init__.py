"""A detector's health, for `fedids status`, Prometheus and a site's health reports."""

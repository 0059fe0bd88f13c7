"""`fedids calibrate`: a site's own threshold, from a replay of its logs."""

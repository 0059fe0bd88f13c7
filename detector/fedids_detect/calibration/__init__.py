"""`fedids calibrate`: a site's own threshold and baseline, from a replay of its logs."""

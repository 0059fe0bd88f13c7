"""The flow record, and how each sensor's rows are converted to it and repaired."""

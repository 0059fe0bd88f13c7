"""The flow record, and how each sensor's rows become one."""

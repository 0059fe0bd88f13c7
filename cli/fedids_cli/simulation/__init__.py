"""Commands that train on one machine."""

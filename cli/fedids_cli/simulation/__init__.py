"""The commands that train on one machine."""

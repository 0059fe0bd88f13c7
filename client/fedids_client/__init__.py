"""A site in training: its rows, and its answers to the coordinator."""

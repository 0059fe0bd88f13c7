"""Training jobs: their folders, when they are due, and who takes part."""

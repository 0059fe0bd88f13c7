"""The incremental update, which adapts the current model to the sites' latest rows in a few rounds."""

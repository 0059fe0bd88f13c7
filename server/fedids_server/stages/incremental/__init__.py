"""The quick update, which adapts the current model in a few rounds."""

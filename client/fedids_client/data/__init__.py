"""A site's rows, split and balanced for a training."""

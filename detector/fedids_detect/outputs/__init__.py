"""What a detector writes: alerts, in one of two formats and to one of several sinks, and a file of scores."""

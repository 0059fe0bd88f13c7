"""What a detector writes: alerts and scores."""

"""What a site leaves out of its answers, even though they are masked."""

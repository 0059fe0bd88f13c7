"""Records from log files, through rotation, compression and restarts. `follower` is the entry point."""

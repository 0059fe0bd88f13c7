"""Following log files through rotation, compression and restarts."""

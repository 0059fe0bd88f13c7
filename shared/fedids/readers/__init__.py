"""Files, folders and streams into Arrow tables."""

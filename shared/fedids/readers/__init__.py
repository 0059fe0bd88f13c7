"""Reading files, folders and streams into Arrow tables."""

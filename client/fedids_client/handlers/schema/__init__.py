"""A site's part in schema discovery."""

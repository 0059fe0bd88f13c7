"""Files and databases: atomic writes, format versions and migrations."""

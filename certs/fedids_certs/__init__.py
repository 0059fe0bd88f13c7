"""Identity: the federation's authority, the sites' keys, and the roster."""

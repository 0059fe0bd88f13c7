"""site.toml: what a site uses, shares and accepts, and the audit log of what it sent."""

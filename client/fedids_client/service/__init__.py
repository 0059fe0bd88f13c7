"""A site as a long-lived process in a real federation."""

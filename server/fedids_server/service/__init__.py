"""The coordinator as a long-lived process, with real sites."""

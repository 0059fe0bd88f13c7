"""Records from an MQTT broker, each scored once, with a count of those that it drops. `source` is the entry point."""

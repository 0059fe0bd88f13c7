"""The `fedids` command: it parses, calls and prints."""

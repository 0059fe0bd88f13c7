"""Correlates alarms into incidents. `correlation` is the entry point, and docs/alerts.md gives the rules."""

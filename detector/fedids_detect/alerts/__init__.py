"""From scored records to stored alerts, and an analyst's verdicts on them. `alerting` is the entry point."""

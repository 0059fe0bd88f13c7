"""From scored records to alerts, and an analyst's verdicts on them."""

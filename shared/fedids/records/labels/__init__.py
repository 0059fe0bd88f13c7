"""Class labels, from a column, a list of incidents or Suricata's alerts."""

"""How results are shown: the tables that the terminal prints, report.html, and the coordinator's console page."""

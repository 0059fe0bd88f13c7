"""A run's results as tables, plots and one HTML file."""

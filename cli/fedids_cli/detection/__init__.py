"""An analyst's commands."""

"""How well the alarm threshold holds its budget."""

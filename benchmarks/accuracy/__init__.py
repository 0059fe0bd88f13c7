"""How well the models classify."""

"""Which members a recipe trains, and the order in which their stages run."""

"""Tree ensembles, evaluated without XGBoost."""

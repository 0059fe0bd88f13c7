"""Load a detector and score records with it: `fedids.load(path).score(table)`."""

from fedids.errors import InputError
from fedids.model import Model
from fedids.model.model_file import load

__all__ = ["InputError", "Model", "load"]

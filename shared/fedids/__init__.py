"""Load a detector and score records with it: `fedids.load(path).score(table)`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fedids.errors import InputError
    from fedids.model import Model
    from fedids.model.model_file import load

__all__ = ["InputError", "Model", "load"]

# These are imported on first use, so that `fedids --help` can read `fedids.choices` without loading pandas.
_MODULE_OF = {"InputError": "fedids.errors", "Model": "fedids.model", "load": "fedids.model.model_file"}


def __getattr__(name: str) -> object:
    if name == "model":  # `fedids.model.Stream` needs no import of its own.
        return import_module("fedids.model")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'fedids' has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

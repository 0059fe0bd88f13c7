"""A trained model, its file, and scoring."""

from fedids.model.model import Model, Stream

__all__ = ["Model", "Stream"]

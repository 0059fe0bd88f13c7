"""A site's training data: rows, labels, and the columns that may be features."""

from fedids.choices import Choices
from fedids.records.records import Records

__all__ = ["Choices", "Records"]

"""A site's training data: rows, labels, and the columns that may be features."""

from fedids.records.records import Choices, Records

__all__ = ["Choices", "Records"]

"""The attack classes that the federation has learned, which no training may lose unless it is told to."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Self

from pydantic import Field

from fedids.model.predictions import UNKNOWN
from fedids.records.labels.labels import label_key
from fedids.storage.versioned_json import Stored
from fedids_protocol.queries.schema import GlobalSchema
from fedids_server.stages.schema.classes import GENERAL_ATTACK

# With fewer rows than both of these, a class would be learned far worse than it was.
_ENOUGH_ROWS = 100
_MIN_SHARE = 0.25  # Of the most rows that it has had.


class KnownClasses(Stored):
    """classes.json."""

    max_rows: Annotated[
        dict[str, int], Field(alias="most_rows")
    ]  # By class, in any training. So a class that dwindles over many is noticed too.

    @classmethod
    def of(cls, global_schema: GlobalSchema) -> Self:
        if not global_schema.is_supervised:
            return cls(max_rows={})
        max_rows = dict(zip(global_schema.classes[1:], global_schema.class_rows[1:], strict=True))
        # Where the general class only holds others that are too small, they leave it as they grow.
        if not any(label_key(label[1:]) == GENERAL_ATTACK for label in global_schema.class_of):
            max_rows.pop(GENERAL_ATTACK, None)
        return cls(max_rows=max_rows)

    def with_names(self, names: Iterable[str]) -> Self:
        """With the attack classes of a model that the coordinator has lost."""
        taken = {*map(label_key, self.max_rows), GENERAL_ATTACK, UNKNOWN}
        return type(self)(max_rows=self.max_rows | {name: 1 for name in names if label_key(name) not in taken})

    def without(self, names: Iterable[str]) -> Self:
        keys = set(map(label_key, names))
        return type(self)(max_rows={name: rows for name, rows in self.max_rows.items() if label_key(name) not in keys})

    def after(self, global_schema: GlobalSchema) -> Self:
        """What is known once a model has been trained on this plan."""
        before = {label_key(name): rows for name, rows in self.max_rows.items()}
        new = self.of(global_schema).max_rows
        rows_of = dict(zip(global_schema.classes, global_schema.class_rows, strict=True))
        names = [name for name in global_schema.classes[1:] if name in new or label_key(name) in before]
        return type(self)(max_rows={name: max(rows_of[name], before.get(label_key(name), 0)) for name in names})

    def lost(self, rows: Mapping[str, float]) -> list[str]:
        """Those that a training on so many rows of each class would lose."""
        by_key = {label_key(name): count for name, count in rows.items()}
        return [
            name
            for name, most in self.max_rows.items()
            if by_key.get(label_key(name), 0) < min(_ENOUGH_ROWS, _MIN_SHARE * most)
        ]

"""The attack classes that the federation has learned, which no training may lose unless it is told to."""

from collections.abc import Iterable, Mapping
from typing import Self

from fedids.labels import label_key
from fedids.model import UNKNOWN
from fedids.stored import Stored
from fedids_protocol.questions.learning import Plan
from fedids_server.classes import GENERAL_ATTACK

# With fewer rows than both of these, a class would be learned far worse than it was.
_ENOUGH_ROWS = 100
_LEAST_SHARE = 0.25  # Of the most rows that it has had.


class KnownClasses(Stored):
    """classes.json."""

    most_rows: dict[str, int]  # By class, in any training. So a class that dwindles over many is noticed too.

    @classmethod
    def of(cls, plan: Plan) -> Self:
        if not plan.is_supervised:
            return cls(most_rows={})
        most_rows = dict(zip(plan.classes[1:], plan.class_rows[1:], strict=True))
        # Where the general class only holds others that are too small, they leave it as they grow.
        if not any(label_key(label[1:]) == GENERAL_ATTACK for label in plan.class_of):
            most_rows.pop(GENERAL_ATTACK, None)
        return cls(most_rows=most_rows)

    def with_names(self, names: Iterable[str]) -> Self:
        """With the attack classes of a model that the coordinator has lost."""
        taken = {*map(label_key, self.most_rows), GENERAL_ATTACK, UNKNOWN}
        return type(self)(most_rows=self.most_rows | {name: 1 for name in names if label_key(name) not in taken})

    def without(self, names: Iterable[str]) -> Self:
        keys = set(map(label_key, names))
        return type(self)(
            most_rows={name: rows for name, rows in self.most_rows.items() if label_key(name) not in keys}
        )

    def after(self, plan: Plan) -> Self:
        """What is known once a model has been trained on this plan."""
        before = {label_key(name): rows for name, rows in self.most_rows.items()}
        new = self.of(plan).most_rows
        rows_of = dict(zip(plan.classes, plan.class_rows, strict=True))
        names = [name for name in plan.classes[1:] if name in new or label_key(name) in before]
        return type(self)(most_rows={name: max(rows_of[name], before.get(label_key(name), 0)) for name in names})

    def lost(self, rows: Mapping[str, float]) -> list[str]:
        """Those that a training on so many rows of each class would lose."""
        by_key = {label_key(name): count for name, count in rows.items()}
        return [
            name
            for name, most in self.most_rows.items()
            if by_key.get(label_key(name), 0) < min(_ENOUGH_ROWS, _LEAST_SHARE * most)
        ]

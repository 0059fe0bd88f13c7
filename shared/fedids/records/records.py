"""A site's rows, understood: which are attacks, which columns may be features, and why the rest may not."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fedids.features.batch import FeatureBatch
from fedids.features.input_spec import InputSpec
from fedids.records.labels.labels import Labels
from fedids.types import Array

NOT_IN_FLOW_RECORD = "not part of the flow record"


@dataclass(frozen=True)
class Records:
    source: str
    format: str
    input_spec: InputSpec
    inputs: FeatureBatch  # Only the columns that may become features.
    label_column: str | None
    labels: Labels
    is_unlabelled: Array  # Rows for the benign-only members. Other rows without a label are only history.
    groups: Array | None = None  # Identities of each row's value in `Choices.group_by`.
    group_names: Mapping[float, str] = field(default_factory=dict)  # The value that each of `groups` stands for.
    left_out: dict[str, str] = field(default_factory=dict)  # Column: reason.
    kept: frozenset[str] = frozenset()  # Columns that the survey must not leave out.
    text: frozenset[str] = frozenset()
    vetted: frozenset[str] = frozenset()  # Columns among which the survey seeks no leaks.
    is_sampled: bool = False  # Some flows were left out, to fit in memory.
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.labels.index)

    def take(self, rows: Array) -> Self:
        return replace(
            self,
            inputs=self.inputs.take(rows),
            labels=self.labels.take(rows),
            is_unlabelled=self.is_unlabelled[rows],
            groups=None if self.groups is None else self.groups[rows],
        )

    def without(self, is_left_out: Array) -> Self:
        """These rows stay, but only as their hosts' history."""
        labels = replace(self.labels, index=np.where(is_left_out, -1, self.labels.index))
        return replace(self, labels=labels, is_unlabelled=self.is_unlabelled & ~is_left_out)

    def without_labels(self) -> Self:
        is_used = self.is_unlabelled | (self.labels.index >= 0)
        return replace(self, labels=Labels([], np.full(len(self), -1)), is_unlabelled=is_used)

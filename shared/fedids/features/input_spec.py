"""What a model reads: the kind of input, its special columns, and the version of the features computed from it."""

from collections.abc import Collection, Iterable
from typing import Self

import numpy as np
import pyarrow as pa
from pydantic import Field

from fedids.errors import InputError, listed
from fedids.features import versions
from fedids.parsing import times
from fedids.types import IntArray, Strict


class InputSpec(Strict):
    """How input becomes features. A model records it, and the sites of a training agree on it.

    Attributes:
        kind: Flows from a network sensor, or a table whose own columns are the features.
        time: A table's column of times, if it has one.
        entity: A table's column of hosts, such as meters, if it has one. It needs `time`.
        feature_version: See `fedids.features.versions`. Files from before it was recorded have the first.
    """

    kind: versions.InputKind = "table"
    time: str | None = None
    entity: str | None = None
    feature_version: int = Field(versions.FIRST_VERSION, ge=versions.FIRST_VERSION)

    @property
    def has_hosts(self) -> bool:
        """Whether each record belongs to a host, and so has a history."""
        return self.kind == "flows" or bool(self.time and self.entity)

    @property
    def features(self) -> versions.FeatureSet:
        """What fedids computes for this input."""
        return versions.feature_set(self.kind, self.feature_version) if self.has_hosts else versions.FeatureSet()

    def at_version(self, feature_version: int) -> Self:
        """The same input, with the features of another version."""
        return self.replace(feature_version=feature_version)

    def is_same_input(self, other: Self) -> bool:
        """Whether the two differ in their feature version at the most."""
        return self.at_version(other.feature_version) == other

    def serves(self, model_spec: Self) -> bool:
        """Whether records that were extracted this way have the features of a model with that spec."""
        return self.is_same_input(model_spec) and self.feature_version >= model_spec.feature_version

    def training_columns(self, columns: Iterable[str], feature_version: int) -> list[str]:
        """Those of these records' columns that a training at some version uses: none that is later, or retired."""
        wanted = self.at_version(feature_version).features
        later = self.features.by_name.keys() - wanted.by_name.keys()
        retired = {name for name, feature in wanted.by_name.items() if feature in wanted.retired}
        return [name for name in columns if name not in later and name not in retired]

    def time_order(self, table: pa.Table) -> IntArray | None:
        """(rows,) the order in which to take a table's rows, or None to take them as they were written."""
        if self.time is None:
            return None
        require_columns(table, [self.time])
        times.check_clock(table[self.time], self.time)
        return np.argsort(times.to_unix_seconds(table[self.time], self.time), kind="stable")


def missing_columns_problem(present: Collection[str], needed: Iterable[str]) -> str | None:
    """A message that names the needed columns which are not present, or None if all are."""
    missing = sorted(set(needed) - set(present))
    if not missing:
        return None
    noun = "column" if len(missing) == 1 else "columns"
    return f"it lacks the {noun} {listed(missing)}"


def require_columns(table: pa.Table, names: Iterable[str], purpose: str | None = None) -> None:
    """Raise `InputError` if a table lacks any of these columns. `purpose` says what asked for them."""
    if problem := missing_columns_problem(table.column_names, names):
        raise InputError(f"for {purpose}, {problem}" if purpose else problem)

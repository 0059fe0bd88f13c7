"""The category values and words that a site lets the federation see. Any other counts as `other`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from fedids.features.binning import CategoryColumn, Column, NumberColumn, TokenColumn, value_hash
from fedids.features.schema import BinnedBatch, Binner, FeatureSchema
from fedids.parsing.private_text import is_address
from fedids.records import Records
from fedids.types import Array
from fedids_client.privacy import suggestions, suppression
from fedids_client.privacy.standard_words import is_plain_number, is_standard


@dataclass(frozen=True)
class ApprovedRecords(Records):
    """A real site's records, under its policy. A simulated site has none, and shares what `site init` would list."""

    values: Mapping[str, frozenset[str]] = field(default_factory=dict)  # By column. Of a text column, its words.
    standard_columns: frozenset[str] = frozenset()  # In these, every standard word is approved too.
    withdrawn: tuple[str, ...] = ()  # Classes of the federation's model that this site has taken back.
    not_shared: tuple[str, ...] = ()  # What the data holds and the policy does not list, as lines for people.


def approved_values(records: Records, column: str, rows: Mapping[str, int]) -> dict[str, int]:
    """Those of a column's values that may leave, with their rows."""
    if isinstance(records, ApprovedRecords):
        listed, with_standard = records.values.get(column, frozenset()), column in records.standard_columns
    else:
        listed, with_standard = frozenset(suggestions.suggested_values(records, column, rows)), True
    return {
        word: count
        for word, count in rows.items()
        if is_plain_number(word) or (with_standard and is_standard(word)) or (word in listed and not is_address(word))
    }


class SharedValues:
    """The coordinator chooses a column's hashes. Without this, it could count any value that it can guess."""

    def __init__(self, records: Records, is_test: Array) -> None:
        self._records = records
        self._is_counted = suggestions.used_rows(records) & ~is_test
        self._approved_by_column: dict[str, dict[str, int]] = {}

    def approved(self, column: str) -> dict[str, int]:
        if column not in self._approved_by_column:
            rows = suggestions.rows_by_value(self._records, column, self._is_counted)
            self._approved_by_column[column] = approved_values(self._records, column, rows)
        return self._approved_by_column[column]

    def counted(self, column: str, *, as_words: bool) -> dict[int, int]:
        """The hashes of the approved values that are common enough to be counted, with their rows."""
        if as_words != (column in self._records.text):
            return {}
        rows = self.approved(column)
        return {value_hash(word): rows[word] for word in suppression.countable(rows)}

    def for_counting(self, bin_ids: Array, column: Column) -> Array:
        if isinstance(column, NumberColumn):
            return bin_ids
        return _only(set(self.counted(column.source, as_words=isinstance(column, TokenColumn))), bin_ids, column)

    def for_learning(self, bin_ids: Array, column: Column) -> Array:
        """An approved value that is rare here can be common elsewhere, and is learned like any other."""
        if isinstance(column, NumberColumn):
            return bin_ids
        return _only(set(map(value_hash, self.approved(column.source))), bin_ids, column)


def shared_bins(records: Records, is_test: Array, feature_schema: FeatureSchema, *, with_history: bool) -> BinnedBatch:
    """The rows as a training may see them. A simulation's test rows stay as a detector would see them."""
    bin_ids, shared = feature_schema.encode(records.inputs.columns), SharedValues(records, is_test)
    for position, column in enumerate(feature_schema.columns):
        bin_ids[~is_test, position] = shared.for_learning(bin_ids[~is_test, position], column)
    hosts = records.inputs.hosts if with_history else None
    return BinnedBatch(
        feature_schema, bin_ids, None if hosts is None else Binner(feature_schema).history.advance(hosts, bin_ids)
    )


def _only(hashes: set[int], bin_ids: Array, column: CategoryColumn | TokenColumn) -> Array:
    """The codes that the rows would have if they held no values but these."""
    if isinstance(column, TokenColumn):
        return bin_ids if column.hash in hashes else np.zeros_like(bin_ids)
    other = len(column.hashes)
    new_bins = [code if value in hashes else other for code, value in enumerate(column.hashes)]
    return np.asarray(np.array([*new_bins, other], np.uint8)[bin_ids])

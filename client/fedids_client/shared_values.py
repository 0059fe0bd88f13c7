"""The category values and words that a site lets the federation see. Any other counts as `other`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from fedids.base import Array
from fedids.columns import CategoryColumn, Column, NumberColumn, TokenColumn, value_hash
from fedids.private_text import is_address
from fedids.records import Records
from fedids.space import Coded, Coder, FeatureSpace
from fedids_client import safeguards, suggestions
from fedids_client.standard_words import is_plain_number, is_standard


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
        return {value_hash(word): rows[word] for word in safeguards.countable(rows)}

    def for_counting(self, codes: Array, column: Column) -> Array:
        if isinstance(column, NumberColumn):
            return codes
        return _only(set(self.counted(column.source, as_words=isinstance(column, TokenColumn))), codes, column)

    def for_learning(self, codes: Array, column: Column) -> Array:
        """An approved value that is rare here can be common elsewhere, and is learned like any other."""
        if isinstance(column, NumberColumn):
            return codes
        return _only(set(map(value_hash, self.approved(column.source))), codes, column)


def shared_codes(records: Records, is_test: Array, space: FeatureSpace, *, with_history: bool) -> Coded:
    """The rows as a training may see them. A simulation's test rows stay as a detector would see them."""
    codes, shared = space.encode(records.inputs.columns), SharedValues(records, is_test)
    for position, column in enumerate(space.columns):
        codes[~is_test, position] = shared.for_learning(codes[~is_test, position], column)
    hosts = records.inputs.hosts if with_history else None
    return Coded(space, codes, None if hosts is None else Coder(space).history.advance(hosts, codes))


def _only(hashes: set[int], codes: Array, column: CategoryColumn | TokenColumn) -> Array:
    """The codes that the rows would have if they held no values but these."""
    if isinstance(column, TokenColumn):
        return codes if column.hash in hashes else np.zeros_like(codes)
    other = len(column.hashes)
    new_codes = [code if value in hashes else other for code, value in enumerate(column.hashes)]
    return np.asarray(np.array([*new_codes, other], np.uint8)[codes])

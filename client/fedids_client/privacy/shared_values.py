"""The category values and words that a site lets the federation see. Any other counts as `other`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from fedids.features.binning import CategoryColumn, Column, NumberColumn, TokenColumn, value_hash
from fedids.features.schema import BinnedBatch, Binner, FeatureSchema
from fedids.parsing.private_text import is_address
from fedids.records import Records
from fedids.types import BoolArray, UInt8Array
from fedids_client.privacy import suggestions, suppression
from fedids_client.privacy.standard_words import is_plain_number, is_standard


@dataclass(frozen=True)
class ApprovedRecords(Records):
    """A real site's records, under its policy. A simulated site has none, and shares what `site init` would list.

    Attributes:
        values: The approved values of each column. Those of a text column are words.
        standard_columns: In these, every standard word is approved too.
        withdrawn: Classes of the federation's model that this site has taken back.
        not_shared: What the data holds and the policy does not list, as lines for people to read.
    """

    values: Mapping[str, frozenset[str]] = field(default_factory=dict)
    standard_columns: frozenset[str] = frozenset()
    withdrawn: tuple[str, ...] = ()
    not_shared: tuple[str, ...] = ()


def approved_values(records: Records, column: str, rows_by_value: Mapping[str, int]) -> dict[str, int]:
    """Those of a column's values that may leave the site, with their rows."""
    if isinstance(records, ApprovedRecords):
        listed = records.values.get(column, frozenset())
        allows_standard_words = column in records.standard_columns
    else:
        listed = frozenset(suggestions.suggested_values(records, column, rows_by_value))
        allows_standard_words = True

    def is_approved(value: str) -> bool:
        if is_plain_number(value) or (allows_standard_words and is_standard(value)):
            return True
        return value in listed and not is_address(value)

    return {value: rows for value, rows in rows_by_value.items() if is_approved(value)}


class SharedValues:
    """Keeps values that are not approved out of every answer.

    The coordinator chooses the hashes in a column's bins. Without this, it could count any value that it can guess.
    """

    def __init__(self, records: Records, is_test: BoolArray) -> None:
        self._records = records
        self._is_counted = suggestions.used_rows(records) & ~is_test
        self._approved_by_column: dict[str, dict[str, int]] = {}

    def approved(self, column: str) -> dict[str, int]:
        """The column's approved values or words with their rows, the commonest first."""
        if column not in self._approved_by_column:
            rows_by_value = suggestions.rows_by_value(self._records, column, self._is_counted)
            self._approved_by_column[column] = approved_values(self._records, column, rows_by_value)
        return self._approved_by_column[column]

    def counted(self, column: str, *, as_words: bool) -> dict[int, int]:
        """The hashes of the approved values that are common enough to be counted, with their rows.

        A text column has only words to count, and any other column only whole values.
        """
        if as_words != (column in self._records.text):
            return {}
        rows_by_value = self.approved(column)
        return {value_hash(value): rows_by_value[value] for value in suppression.countable(rows_by_value)}

    def for_counting(self, bin_ids: UInt8Array, column: Column) -> UInt8Array:
        """A column's (rows,) bins, with every value that `counted` lacks as `other`."""
        if isinstance(column, NumberColumn):
            return bin_ids
        counted = self.counted(column.source, as_words=isinstance(column, TokenColumn))
        return _keep_only(set(counted), bin_ids, column)

    def for_learning(self, bin_ids: UInt8Array, column: Column) -> UInt8Array:
        """A column's (rows,) bins, with every value that is not approved as `other`.

        An approved value that is rare here can be common elsewhere, and is learned like any other.
        """
        if isinstance(column, NumberColumn):
            return bin_ids
        return _keep_only(set(map(value_hash, self.approved(column.source))), bin_ids, column)


def shared_bins(
    records: Records, is_test: BoolArray, feature_schema: FeatureSchema, *, with_history: bool
) -> BinnedBatch:
    """Bin the records as a training may see them. A simulation's test rows stay as a detector would see them."""
    bin_ids = feature_schema.encode(records.inputs.columns)
    shared = SharedValues(records, is_test)
    for position, column in enumerate(feature_schema.columns):
        bin_ids[~is_test, position] = shared.for_learning(bin_ids[~is_test, position], column)
    hosts = records.inputs.hosts
    if hosts is None or not with_history:
        return BinnedBatch(feature_schema, bin_ids)
    return BinnedBatch(feature_schema, bin_ids, Binner(feature_schema).history.advance(hosts, bin_ids))


def _keep_only(hashes: set[int], bin_ids: UInt8Array, column: CategoryColumn | TokenColumn) -> UInt8Array:
    """The bins that the rows would have if they held no values or words but these."""
    if isinstance(column, TokenColumn):
        return bin_ids if column.hash in hashes else np.zeros_like(bin_ids)
    other = len(column.hashes)
    new_bins = [bin_id if value in hashes else other for bin_id, value in enumerate(column.hashes)]
    return np.array([*new_bins, other], np.uint8)[bin_ids]

"""The feature space that all sites share, and rows in it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from pydantic import Field

from fedids.features.binning import BINS, CategoryColumn, Column, NumberColumn
from fedids.features.extractor import FeatureBatch, require
from fedids.features.host_history import History, Past
from fedids.limits import MAX_COLUMNS
from fedids.types import Array, Strict

WINDOW = 8  # Records that a sequence model sees: a row and the seven before it.
HORIZON = 3  # Records that a forecast looks ahead.


class FeatureSchema(Strict):
    columns: list[Column] = Field(max_length=MAX_COLUMNS + 10)

    def __eq__(self, other: object) -> bool:
        """pydantic's own would compare the cached arrays too."""
        return isinstance(other, FeatureSchema) and self.model_dump() == other.model_dump()

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(column.source for column in self.columns))

    @cached_property
    def usual(self) -> Array:
        return np.array([column.usual for column in self.columns], np.uint8)

    def translated(self, bin_ids: Array, earlier: Self) -> Array:
        """(..., columns) codes from those of an earlier model, as nearly as its grid allows."""
        if earlier == self:
            return bin_ids
        result, before = np.broadcast_to(self.usual, (*bin_ids.shape[:-1], len(self.columns))).copy(), earlier.names
        for position, column in enumerate(self.columns):
            if column.name not in before:
                continue
            old, old_bins = earlier.columns[before.index(column.name)], bin_ids[..., before.index(column.name)]
            if isinstance(column, NumberColumn) and isinstance(old, NumberColumn):
                result[..., position] = column.bins_of(np.r_[np.nan, old.middles[1:]])[old_bins]
            elif isinstance(column, CategoryColumn) and isinstance(old, CategoryColumn):
                result[..., position] = column.bins_of([*old.hashes, -1])[old_bins]
        return result

    def encode(self, table: pa.Table) -> Array:
        """(rows, columns) codes."""
        require(table, self.sources)
        bin_ids = np.empty((len(self.columns), len(table)), np.uint8)
        for position, column in enumerate(self.columns):
            bin_ids[position] = column.encode(table[column.source])
        return np.ascontiguousarray(bin_ids.T)

    @cached_property
    def input_columns(self) -> Array:
        """For each of a network's inputs, the column that it comes from."""
        return np.repeat(np.arange(len(self.columns)), [column.levels().shape[1] for column in self.columns])

    @cached_property
    def _levels(self) -> Array:
        return np.concatenate([column.levels().T.ravel() for column in self.columns], dtype=np.float32)

    def dense(self, bin_ids: Array) -> Array:
        """(..., inputs) floats for a network: numbers scaled, categories one-hot."""
        offsets = np.arange(len(self.input_columns), dtype=np.int32) * BINS
        return self._levels.take(bin_ids.take(self.input_columns, axis=-1) + offsets)


@dataclass(frozen=True)
class BinnedBatch:
    """Rows in a feature space, with their hosts' earlier rows where there are hosts."""

    feature_schema: FeatureSchema
    bin_ids: Array
    past: Past | None = None

    def __len__(self) -> int:
        return len(self.bin_ids)

    def take(self, rows: Array | slice) -> Self:
        past = self.past and Past(self.past.records, self.past.index[rows], self.past.present[rows])
        return type(self)(self.feature_schema, self.bin_ids[rows], past)

    def dense(self) -> Array:
        return self.feature_schema.dense(self.bin_ids)

    def windows(self) -> Array:
        """(rows, WINDOW, inputs), ending with the row itself. Records that do not exist are zero."""
        own = self.dense()[:, None]
        if self.past is None:
            return np.pad(own, ((0, 0), (WINDOW - 1, 0), (0, 0)))
        earlier = self.feature_schema.dense(self.past.records[self.past.index]) * self.past.present[:, :, None]
        return np.concatenate([earlier, own], axis=1)


class Binner:
    """Codes one stream of rows, batch after batch."""

    def __init__(self, feature_schema: FeatureSchema) -> None:
        self._feature_schema = feature_schema

    @cached_property
    def history(self) -> History:
        return History(WINDOW - 1, len(self._feature_schema.columns), np.uint8)

    def code(self, inputs: FeatureBatch) -> BinnedBatch:
        bin_ids = self._feature_schema.encode(inputs.columns)
        return BinnedBatch(
            self._feature_schema, bin_ids, None if inputs.hosts is None else self.history.advance(inputs.hosts, bin_ids)
        )

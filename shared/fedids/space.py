"""The feature space that all sites share. Each cell becomes a one-byte code."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from fedids import cells
from fedids.base import Array, Strict
from fedids.history import History, Past
from fedids.limits import MAX_COLUMNS
from fedids.view import Inputs, require

CODES = 256
WINDOW = 8  # Records that a sequence model sees: a row and the seven before it.
_ONE_HOT_SLOTS = 24


def value_hash(word: str) -> int:
    """What stands for a category value in messages and in the model."""
    return int.from_bytes(hashlib.blake2b(word.encode(), digest_size=6).digest())


class NumberColumn(Strict):
    """Code 0 is a gap, and the others are the intervals between the edges, in order."""

    kind: Literal["number"] = "number"
    name: str
    edges: list[float] = Field(max_length=CODES - 2)
    centre: float = 0.0  # Of the codes.
    spread: float = Field(1.0, gt=0)

    @model_validator(mode="after")
    def _ascending(self) -> Self:
        if self.edges != sorted(self.edges):
            raise ValueError("edges must ascend")
        return self

    @cached_property
    def _edges(self) -> Array:
        return np.array(self.edges)

    def encode(self, column: pa.ChunkedArray) -> Array:
        values = cells.numbers(column, self.name)
        return np.where(np.isnan(values), 0, np.searchsorted(self._edges, values, side="right") + 1)

    def levels(self) -> Array:
        """(code, input) values for a network."""
        return np.clip((np.arange(CODES)[:, None] - self.centre) / self.spread, -5, 5)


class CategoryColumn(Strict):
    """Codes follow the values from commonest to rarest, and the last is for any other value."""

    kind: Literal["category"] = "category"
    name: str
    hashes: list[int] = Field(max_length=CODES - 1)

    def encode(self, column: pa.ChunkedArray) -> Array:
        slots = {value: slot for slot, value in enumerate(self.hashes)}
        words = cells.words(column)
        return np.array([slots.get(value_hash(word), len(slots)) for word in words.values], np.uint8)[words.index]

    def levels(self) -> Array:
        width = min(len(self.hashes) + 1, _ONE_HOT_SLOTS)
        return np.eye(width)[np.minimum(np.arange(CODES), width - 1)]


Column = Annotated[NumberColumn | CategoryColumn, Field(discriminator="kind")]


class FeatureSpace(Strict):
    columns: list[Column] = Field(max_length=MAX_COLUMNS + 10)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def encode(self, table: pa.Table) -> Array:
        """(rows, columns) codes."""
        require(table, self.names)
        codes = np.empty((len(self.columns), len(table)), np.uint8)
        for position, column in enumerate(self.columns):
            codes[position] = column.encode(table[column.name])
        return np.ascontiguousarray(codes.T)

    @cached_property
    def input_columns(self) -> Array:
        """For each of a network's inputs, the column that it comes from."""
        return np.repeat(np.arange(len(self.columns)), [column.levels().shape[1] for column in self.columns])

    @cached_property
    def _levels(self) -> Array:
        return np.concatenate([column.levels().T.ravel() for column in self.columns], dtype=np.float32)

    def dense(self, codes: Array) -> Array:
        """(..., inputs) floats for a network: numbers scaled, categories one-hot."""
        offsets = np.arange(len(self.input_columns), dtype=np.int32) * CODES
        return self._levels.take(codes.take(self.input_columns, axis=-1) + offsets)


@dataclass(frozen=True)
class Coded:
    """Rows in a feature space, with their hosts' earlier rows where there are hosts."""

    space: FeatureSpace
    codes: Array
    past: Past | None = None

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Array | slice) -> Self:
        past = self.past and Past(self.past.records, self.past.index[rows], self.past.present[rows])
        return type(self)(self.space, self.codes[rows], past)

    def dense(self) -> Array:
        return self.space.dense(self.codes)

    def windows(self) -> Array:
        """(rows, WINDOW, inputs), ending with the row itself. Records that do not exist are zero."""
        own = self.dense()[:, None]
        if self.past is None:
            return np.pad(own, ((0, 0), (WINDOW - 1, 0), (0, 0)))
        earlier = self.space.dense(self.past.records[self.past.index]) * self.past.present[:, :, None]
        return np.concatenate([earlier, own], axis=1)


class Coder:
    """Codes one stream of rows, batch after batch."""

    def __init__(self, space: FeatureSpace) -> None:
        self._space = space
        self._history: History | None = None

    def code(self, inputs: Inputs) -> Coded:
        codes = self._space.encode(inputs.columns)
        if inputs.hosts is None:
            return Coded(self._space, codes)
        self._history = self._history or History(WINDOW - 1, codes.shape[1], np.uint8)
        return Coded(self._space, codes, self._history.advance(inputs.hosts, codes))

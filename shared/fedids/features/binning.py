"""The kinds of column that a model sees. Each cell becomes a one-byte code."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Annotated, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from fedids.parsing import cells
from fedids.parsing.tokens import tokens
from fedids.types import Array, Strict

BINS = 256
_ONE_HOT_SLOTS = 24
_LEADING_BITS = 17
_ROWS_FOR_A_TABLE = 8_000  # Looking codes up is several times faster than searching the edges, once it is set up.


@lru_cache(1 << 16)
def value_hash(word: str) -> int:
    """What stands for a category value in messages and in the model."""
    return int.from_bytes(hashlib.blake2b(word.encode(), digest_size=6).digest())


class _Column(Strict):
    name: str
    usual: int = Field(0, ge=0, lt=BINS)  # The code that is typical of benign rows.

    @property
    def source(self) -> str:
        """The column of the input that it is made from."""
        return self.name


class NumberColumn(_Column):
    """Code 0 is a gap, and the others are the intervals between the edges, in order."""

    kind: Literal["number"] = "number"
    edges: list[float] = Field(max_length=BINS - 2)
    by_rank: bool = True  # Whether networks see the codes, or the values that these stand for.
    centre: float = 0.0
    spread: float = Field(1.0, gt=0)

    @model_validator(mode="after")
    def _ascending(self) -> Self:
        if self.edges != sorted(self.edges):
            raise ValueError("edges must ascend")
        return self

    @cached_property
    def _edges(self) -> Array:
        return np.array(self.edges)

    @property
    def bins(self) -> int:
        return len(self.edges) + 2

    def encode(self, column: pa.ChunkedArray) -> Array:
        values = cells.numbers(column, self.name)
        if len(values) < _ROWS_FOR_A_TABLE:
            return self.bins_of(values)
        with np.errstate(over="ignore"):
            bin_ids = self._bin_by_leading_bits.take(values.astype(np.float32).view(np.uint32) >> 32 - _LEADING_BITS)
        unsure = np.flatnonzero(bin_ids == 0)
        bin_ids[unsure] = self.bins_of(values[unsure])
        return bin_ids

    @cached_property
    def _bin_by_leading_bits(self) -> Array:
        """For all numbers that begin alike as 32-bit floats, their code, or 0 if an edge may lie among them."""
        firsts = np.arange(1 << _LEADING_BITS, dtype=np.uint32) << 32 - _LEADING_BITS
        with np.errstate(invalid="ignore"):  # One further at each end, for numbers that were rounded into the range.
            ends = [self.bins_of(bits.view(np.float32)) for bits in (firsts - 1, np.roll(firsts, -1))]
        ends[0][[0, len(firsts) // 2]] = self.bins_of(np.array([-1e-45, 1e-45]))  # Zero has a neighbour on each side.
        return np.where(ends[0] == ends[1], ends[0], 0).astype(np.uint8)

    def bin_of(self, cell: object) -> int:
        number = cell if isinstance(cell, int | float) else cells.numbers(cells.single_cell(cell), self.name)[0]
        return bisect_right(self.edges, float(number)) + 1 if number == number else 0

    def bins_of(self, values: Array) -> Array:
        return np.where(np.isnan(values), 0, np.searchsorted(self._edges, values, side="right") + 1)

    @cached_property
    def middles(self) -> Array:
        """A value for each code. A gap's is 0."""
        edges = self._edges if self.edges else np.zeros(1)
        first, last = np.diff(edges)[[0, -1]] if len(edges) > 1 else np.maximum(np.abs(edges[[0, 0]]), 1e-9)
        bounds = np.concatenate([[edges[0] - first], edges, [edges[-1] + last]])
        return np.pad(np.pad((bounds[:-1] + bounds[1:]) / 2, (1, 0)), (0, BINS - len(bounds)), mode="edge")

    def unscaled(self) -> Array:
        return np.arange(BINS) if self.by_rank else self.middles

    def levels(self) -> Array:
        """(code, input) values for a network."""
        return np.clip((self.unscaled()[:, None] - self.centre) / self.spread, -5, 5)


class CategoryColumn(_Column):
    """Codes follow the values from commonest to rarest, and the last is for any other value."""

    kind: Literal["category"] = "category"
    hashes: list[int] = Field(max_length=BINS - 1)

    @property
    def bins(self) -> int:
        return len(self.hashes) + 1

    @cached_property
    def _slots(self) -> dict[int, int]:
        return {value: slot for slot, value in enumerate(self.hashes)}

    def encode(self, column: pa.ChunkedArray) -> Array:
        words = cells.categories(column)
        return self.bins_of(map(value_hash, words.values))[words.index]

    def bin_of(self, cell: object) -> int:
        is_plain = isinstance(cell, str | int)
        return int(
            self.bins_of([value_hash(cells.canonical(str(cell)))])[0]
            if is_plain
            else self.encode(cells.single_cell(cell))[0]
        )

    def bins_of(self, hashes: Iterable[int]) -> Array:
        return np.array([self._slots.get(value, len(self.hashes)) for value in hashes], np.uint8)

    def levels(self) -> Array:
        width = min(len(self.hashes) + 1, _ONE_HOT_SLOTS)
        return np.eye(width)[np.minimum(np.arange(BINS), width - 1)]


class TokenColumn(_Column):
    """Code 1 is for text that holds one word."""

    kind: Literal["word"] = "word"
    text: str
    hash: int

    @property
    def source(self) -> str:
        return self.text

    @property
    def bins(self) -> int:
        return 2

    def encode(self, column: pa.ChunkedArray) -> Array:
        written = cells.spellings(column)
        return np.array([self.hash in map(value_hash, tokens(text)) for text in written.values], np.uint8)[
            written.index
        ]

    def bin_of(self, cell: object) -> int:
        return int(self.encode(cells.single_cell(cell))[0])

    def levels(self) -> Array:
        return np.minimum(np.arange(BINS), 1)[:, None]


Column = Annotated[NumberColumn | CategoryColumn | TokenColumn, Field(discriminator="kind")]

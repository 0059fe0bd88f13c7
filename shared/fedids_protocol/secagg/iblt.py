"""Byte strings carried inside a sum, in an invertible Bloom lookup table, so that nobody sees who sent which."""

import hashlib
from collections import Counter
from collections.abc import Iterable

import numpy as np
from pydantic import Field

from fedids.types import Array, Strict
from fedids_protocol.secagg.fixed_point import AggregateSpec

_PLACES = 4
_CHECK_BYTES = 6


class IBLT(Strict):
    """A cell adds up a count, and the 16-bit pieces of each of its items' length, checksum and bytes."""

    capacity: int = Field(ge=1, le=1 << 20)  # Distinct items that it will almost always give back.
    item_bytes: int = Field(ge=1, le=1 << 13)

    @property
    def sum(self) -> AggregateSpec:
        return AggregateSpec((_PLACES * self._cells_a_place, 2 + _CHECK_BYTES // 2 + (self.item_bytes + 1) // 2))

    def encode(self, items: Iterable[bytes]) -> Array:
        table = np.zeros(self.sum.shape, np.int64)
        for item in items:
            cells, row = self._place(item)
            table[cells] += row
        return table

    def decode(self, total: Array) -> dict[bytes, int] | None:
        """The items in sorted order, each with how often it was put in, or None if the bag was too full."""
        table, found = total.copy(), Counter[bytes]()
        pending = np.flatnonzero(table[:, 0]).tolist()
        while pending and len(found) <= len(table):
            cell = table[pending.pop()]
            if (count := int(cell[0])) <= 0 or (cell % count).any():
                continue
            item = (cell[2 + _CHECK_BYTES // 2 :] // count).astype("<u2").tobytes()[: cell[1] // count]
            cells, row = self._place(item)
            if np.array_equal(row * count, cell):
                found[item] += count
                table[cells] -= row * count
                pending += cells
        return None if table.any() else dict(sorted(found.items()))

    @property
    def _cells_a_place(self) -> int:
        return self.capacity // 2 + 16

    def _place(self, item: bytes) -> tuple[list[int], Array]:
        digest = hashlib.blake2b(item, digest_size=4 * _PLACES + _CHECK_BYTES).digest()
        spots = np.frombuffer(digest, "<u4", _PLACES) % self._cells_a_place
        pieces = np.frombuffer(digest[-_CHECK_BYTES:] + item.ljust((self.item_bytes + 1) // 2 * 2, b"\0"), "<u2")
        cells = [place * self._cells_a_place + int(spot) for place, spot in enumerate(spots)]
        return cells, np.concatenate([[1, len(item)], pieces])

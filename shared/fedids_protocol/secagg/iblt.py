"""Sets of byte strings inside a sum, so that the coordinator sees their union but not who sent which.

An invertible Bloom lookup table (Goodrich and Mitzenmacher, 2011) is linear: the sum of the sites' tables is the
table of all their items. Each item is added to one cell in each of four sub-tables, as this row of integers:

    1 | length in bytes | checksum, as three 16-bit pieces | the zero-padded item, as 16-bit pieces

A cell that holds copies of only one item is a multiple of that item's row. Decoding finds such a cell and subtracts
the item from its four cells, which leaves further cells with only one item, until the table is empty.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable

import numpy as np
from pydantic import Field

from fedids.types import IntArray, Strict
from fedids_protocol.secagg.fixed_point import AggregateSpec

_SUBTABLES = 4
_SPARE_CELLS = 16  # In each sub-table. Small tables need more room for each item.
_PIECE = np.dtype("<u2")
_CELL_HASH = np.dtype("<u4")
_CHECKSUM_BYTES = 6

# The positions in a cell.
_COUNT = 0
_LENGTH = 1
_FIRST_ITEM_PIECE = 2 + _CHECKSUM_BYTES // _PIECE.itemsize


class IBLT(Strict):
    """The dimensions of a table, which the coordinator chooses and every site then uses.

    Attributes:
        capacity: How many distinct items the table will almost always give back.
        item_bytes: The greatest length of an item.
    """

    capacity: int = Field(ge=1, le=1 << 20)
    item_bytes: int = Field(ge=1, le=1 << 13)

    @property
    def spec(self) -> AggregateSpec:
        return AggregateSpec((_SUBTABLES * self._subtable_cells, _FIRST_ITEM_PIECE + self._item_pieces))

    def encode(self, items: Iterable[bytes]) -> IntArray:
        """One site's table, of shape (cells, integers in a cell)."""
        table = np.zeros(self.spec.shape, np.int64)
        for item in items:
            cells, row = self._cells_and_row(item)
            table[cells] += row
        return table

    def decode(self, total: IntArray) -> dict[bytes, int] | None:
        """How often each item was put in, or None if the summed table is too full to decode.

        The items are sorted, so that their order tells nothing about their senders.
        """
        table = total.copy()
        found = Counter[bytes]()
        pending = np.flatnonzero(table[:, _COUNT]).tolist()
        while pending and len(found) <= len(table):  # The second condition ends the loop on a forged table.
            cell = table[pending.pop()]
            copies = int(cell[_COUNT])
            if copies <= 0 or (cell % copies).any():
                continue
            padded = (cell[_FIRST_ITEM_PIECE:] // copies).astype(_PIECE).tobytes()
            item = padded[: cell[_LENGTH] // copies]
            cells, row = self._cells_and_row(item)
            if np.array_equal(row * copies, cell):
                found[item] += copies
                table[cells] -= row * copies
                pending += cells
        return None if table.any() else dict(sorted(found.items()))

    @property
    def _subtable_cells(self) -> int:
        return self.capacity // 2 + _SPARE_CELLS

    @property
    def _item_pieces(self) -> int:
        return (self.item_bytes + 1) // _PIECE.itemsize

    def _cells_and_row(self, item: bytes) -> tuple[list[int], IntArray]:
        """The item's cell in each sub-table, and what it adds to each of them."""
        hashed = hashlib.blake2b(item, digest_size=_SUBTABLES * _CELL_HASH.itemsize + _CHECKSUM_BYTES).digest()
        offsets = np.frombuffer(hashed, _CELL_HASH, _SUBTABLES) % self._subtable_cells
        cells = [subtable * self._subtable_cells + int(offset) for subtable, offset in enumerate(offsets)]
        checksum = hashed[-_CHECKSUM_BYTES:]
        padded = item.ljust(self._item_pieces * _PIECE.itemsize, b"\0")
        return cells, np.concatenate([[1, len(item)], np.frombuffer(checksum + padded, _PIECE)])

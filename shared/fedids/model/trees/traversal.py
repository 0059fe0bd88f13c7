"""Where rows end in many trees at once.

The rows that reach a node are a string of bits, so one machine word takes 64 rows down a level. That is about three
times as fast as walking each row down each tree.
"""

from dataclasses import dataclass

import numpy as np

from fedids.types import Array

BLOCK_ROWS = 1024  # So that a level's bits stay in the processor's cache.


@dataclass(frozen=True)
class _Level:
    """The nodes of one level that split, tree by tree."""

    tests: Array
    parents: Array  # Positions among the level above's left sides and then its right sides.
    trees: Array  # Distinct.
    starts: Array  # Of each tree's nodes.


class Router:
    def __init__(self, column: Array, threshold: Array) -> None:
        """As `TreeStructures` holds them."""
        keys = column.astype(np.int32) * 256 + threshold
        tests = np.unique(keys[column >= 0])
        self._columns, self._thresholds = tests >> 8, (tests & 255).astype(np.uint8)[:, None]
        self._trees, self._depth, self._levels = len(column), int(column.shape[1]).bit_length(), []
        above = np.zeros(0, int)
        for level in range(self._depth):
            nodes = slice(2**level - 1, 2 ** (level + 1) - 1)
            places = np.flatnonzero(column[:, nodes] >= 0)
            parents = np.searchsorted(above, places // 2) + len(above) * (places % 2)
            own = np.searchsorted(tests, keys[:, nodes].ravel()[places])
            self._levels.append(_Level(own, parents, *np.unique(places >> level, return_index=True)))
            above = places

    def leaf_slots(self, bin_ids: Array) -> Array:
        """(trees, rows): where in the lowest level each row of a block ends. Below a leaf, rows keep left."""
        rows = len(bin_ids)
        by_column = np.zeros((bin_ids.shape[1], -(-rows // 64) * 64), np.uint8)
        by_column[:, :rows] = bin_ids.T
        passes: Array = np.packbits(by_column.take(self._columns, axis=0) >= self._thresholds).view(np.uint64)
        passes = passes.reshape(len(self._columns), by_column.shape[1] // 64)
        turns = np.zeros((self._depth, self._trees, passes.shape[1]), np.uint64)
        above = None
        for turned, level in zip(turns, self._levels, strict=True):
            if not len(level.tests):
                break
            sides = np.empty((2 * len(level.tests), passes.shape[1]), np.uint64)
            left, right = sides[: len(level.tests)], sides[len(level.tests) :]
            passes.take(level.tests, axis=0, out=right, mode="clip")
            if above is None:
                np.invert(right, out=left)
            else:
                above.take(level.parents, axis=0, out=left, mode="clip")
                right &= left
                left ^= right
            turned[level.trees], above = np.bitwise_or.reduceat(right, level.starts), sides
        ends: Array = np.zeros((self._trees, by_column.shape[1]), np.uint8 if self._depth <= 8 else np.uint16)
        for turned in turns:
            ends += ends
            ends |= np.unpackbits(turned.view(np.uint8)).reshape(ends.shape)
        return ends[:, :rows]

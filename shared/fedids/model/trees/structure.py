"""Trees without their leaf values."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from fedids.model.trees.traversal import BLOCK_ROWS, Router
from fedids.types import Array

MAX_DEPTH = 10
LEAF = -1


@dataclass(frozen=True)
class TreeStructures:
    """Each row is a tree, laid out as a heap: node i has children 2i+1 and 2i+2.

    A record goes right where its code in `column` is at least `threshold`. A node whose column is LEAF does not
    split, and neither does any below it. Leaves are numbered tree by tree, from left to right.
    """

    column: Array  # (trees, 2**depth - 1) int16
    threshold: Array  # The same shape, uint8.

    @classmethod
    def blank(cls, trees: int, depth: int) -> Self:
        return cls(np.full((trees, 2**depth - 1), LEAF, np.int16), np.zeros((trees, 2**depth - 1), np.uint8))

    @classmethod
    def from_xgboost(cls, trees: list[dict[str, Any]], depth: int) -> tuple[Self, list[tuple[int, int]]]:
        """The trees' shapes, and the (tree, XGBoost node) of each leaf."""
        structures, leaves = cls.blank(len(trees), depth), []
        for position, tree in enumerate(trees):
            pending = [(0, 0)]
            while pending:
                node, place = pending.pop()
                if tree["left_children"][node] < 0:
                    leaves.append((position, node))
                    continue
                structures.column[position, place] = tree["split_indices"][node]
                structures.threshold[position, place] = min(255, int(np.ceil(tree["split_conditions"][node])))
                pending += [(tree["right_children"][node], 2 * place + 2), (tree["left_children"][node], 2 * place + 1)]
        return structures, leaves

    def __len__(self) -> int:
        return len(self.column)

    def __add__(self, other: Self) -> Self:
        return type(self)(np.vstack([self.column, other.column]), np.vstack([self.threshold, other.threshold]))

    def take(self, trees: Array) -> Self:
        return type(self)(self.column[trees], self.threshold[trees])

    def with_depth(self, depth: int) -> Self:
        """Deep enough for its splits, and at least so deep."""
        needed = int(np.flatnonzero((self.column != LEAF).any(axis=0)).max(initial=0) + 1).bit_length()
        resized = self.blank(len(self), max(depth, needed))
        nodes = min(self.column.shape[1], resized.column.shape[1])
        resized.column[:, :nodes], resized.threshold[:, :nodes] = self.column[:, :nodes], self.threshold[:, :nodes]
        return resized

    def tree_of_leaf(self) -> Array:
        return np.repeat(np.arange(len(self)), (self.column != LEAF).sum(axis=1) + 1)

    @property
    def depth(self) -> int:
        return int(self.column.shape[1]).bit_length()

    def is_valid(self, columns: int) -> bool:
        """Whether every split names one of so many columns, and hangs from another split."""
        splits = self.column != LEAF
        parents = splits[:, (np.arange(1, splits.shape[1]) - 1) // 2]
        return bool(np.all((self.column >= LEAF) & (self.column < columns)) and np.all(parents | ~splits[:, 1:]))

    @property
    def leaf_count(self) -> int:
        return int((self.column != LEAF).sum()) + len(self)

    @cached_property
    def leaf_at_slot(self) -> Array:
        """(trees, 2**depth): the leaf that each place of the lowest level belongs to."""
        starts = np.zeros((len(self), 2**self.depth), np.int32)
        starts[:, 0] = 1
        for level in range(self.depth):  # Each split starts a new leaf, halfway through the places below it.
            span = 2 ** (self.depth - level)
            starts[:, span // 2 :: span] = self.column[:, 2**level - 1 : 2 ** (level + 1) - 1] != LEAF
        return starts.cumsum(dtype=np.int32).reshape(starts.shape) - 1

    @cached_property
    def _router(self) -> Router:
        return Router(self.column, self.threshold)

    def leaf_slots(self, bin_ids: Array) -> Iterator[tuple[slice, Array]]:
        """Some rows at a time, and (trees, rows) their flat positions in `leaf_at_slot`."""
        firsts = np.arange(len(self), dtype=np.intp)[:, None] << self.depth
        for start in range(0, len(bin_ids), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            yield rows, self._router.leaf_slots(bin_ids[rows]) + firsts

    def leaves(self, bin_ids: Array) -> Array:
        """(rows, trees): each row's leaf in each tree."""
        leaves = np.empty((len(bin_ids), len(self)), np.int32)
        for rows, places in self.leaf_slots(bin_ids):
            leaves[rows] = self.leaf_at_slot.take(places).T
        return leaves

"""Choose the test rows of a simulation.

Equal rows always fall on the same side, or a model would be tested on rows that it was trained on. Rows are equal if
they have the same hash.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fedids.types import BoolArray, IntArray, UInt64Array


class _Groups(NamedTuple):
    """Groups of equal rows."""

    first_row: IntArray  # (groups,)
    of_row: IntArray  # (rows,)
    sizes: IntArray  # (groups,)


def _groups(row_hashes: UInt64Array) -> _Groups:
    _, first_row, of_row, sizes = np.unique(row_hashes, return_index=True, return_inverse=True, return_counts=True)
    return _Groups(first_row, of_row, sizes)


def last_rows(rows: int, fraction: float) -> BoolArray:
    """Hold out the latest rows, for data that is in order of time. Returns shape (rows,)."""
    return np.arange(rows) >= rows - round(rows * fraction)


def whole_groups(row_hashes: UInt64Array, classes: IntArray, fraction: float, random: np.random.Generator) -> BoolArray:
    """Hold out about a fraction of each class, at random.

    Args:
        row_hashes: Shape (rows,).
        classes: Each row's class number, shape (rows,).
        fraction: The most that is held out of a class.
        random: The source of the choice.

    Returns:
        Whether each row is a test row, shape (rows,).
    """
    groups = _groups(row_hashes)
    is_held = np.zeros(len(groups.sizes), bool)
    shuffled = random.permutation(np.argsort(groups.first_row))
    shuffled_classes = classes[groups.first_row[shuffled]]
    for positions in pd.Series(shuffled).groupby(shuffled_classes).indices.values():
        candidates = shuffled[positions]
        sizes = groups.sizes[candidates]
        room = round(sizes.sum() * fraction)
        max_size = max(1, room // 2)  # Training cannot spare a group that makes up much of its class.
        for candidate, size in zip(candidates.tolist(), sizes.tolist(), strict=True):
            if size <= min(room, max_size):
                is_held[candidate] = True
                room -= size
    return is_held[groups.of_row]


def stratified_folds(row_hashes: UInt64Array, classes: IntArray, folds: int, random: np.random.Generator) -> IntArray:
    """Spread each class evenly over the folds.

    Args:
        row_hashes: Shape (rows,).
        classes: Each row's class number, shape (rows,).
        folds: How many there are.
        random: It orders the groups that have the same class and size.

    Returns:
        Each row's fold, from 0, shape (rows,).
    """
    groups = _groups(row_hashes)
    count = len(groups.sizes)
    # By class, and within a class the largest first. The groups then go to the folds in turn.
    order = np.lexsort((random.random(count), -groups.sizes, classes[groups.first_row]))
    fold_of_group = np.empty(count, int)
    fold_of_group[order] = np.arange(count) % folds
    return fold_of_group[groups.of_row]

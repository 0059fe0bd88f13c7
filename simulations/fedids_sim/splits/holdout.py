"""Which rows are kept for testing."""

import numpy as np
import pandas as pd

from fedids.types import Array


def last_rows(rows: int, share: float) -> Array:
    return np.arange(rows) >= rows - round(rows * share)


def whole_groups(identities: Array, classes: Array, share: float, random: np.random.Generator) -> Array:
    """About a share of each class, with equal rows all on one side."""
    _, first, group, sizes = np.unique(identities, return_index=True, return_inverse=True, return_counts=True)
    held = np.zeros(len(sizes), bool)
    shuffled = random.permutation(np.argsort(first))
    for members in pd.Series(shuffled).groupby(classes[first[shuffled]]).indices.values():
        candidates = shuffled[members]
        room = round(sizes[candidates].sum() * share)
        largest = max(1, room // 2)  # A pattern that makes up much of a class cannot be spared from training.
        for candidate, size in zip(candidates.tolist(), sizes[candidates].tolist(), strict=True):
            if size <= min(room, largest):
                held[candidate], room = True, room - size
    return held[group]


def folds(identities: Array, classes: Array, count: int, random: np.random.Generator) -> Array:
    """Each row's fold: every class is spread evenly, and equal rows stay together."""
    _, first, group, sizes = np.unique(identities, return_index=True, return_inverse=True, return_counts=True)
    order = np.lexsort((random.random(len(first)), -sizes, classes[first]))
    fold = np.empty(len(first), int)
    fold[order] = np.arange(len(first)) % count
    return fold[group]

"""Which columns make a model think what it does."""

import numpy as np

from fedids.base import Array
from fedids.columns import CODES
from fedids.model import Model
from fedids.space import Coded


def with_each_column_usual(rows: Coded) -> Coded:
    """For each row and each column, the row with that column as benign rows usually have it."""
    alone = np.eye(len(rows.space.columns), dtype=bool)
    return _mixed(rows.take(np.repeat(np.arange(len(rows)), len(alone))), np.tile(alone, (len(rows), 1)))


def drivers(model: Model, rows: Coded, count: int) -> Array:
    """(rows, count) positions of the columns that add most to each row's suspicion.

    A column is credited with what its absence takes from the row, and with what it alone adds to a usual row.
    The first misses columns that stand in for each other, and the second those that matter only together.
    """
    credit = np.full(rows.codes.shape, -np.inf)
    row, column = np.nonzero(rows.codes != rows.space.usual)
    if len(row):
        is_column = np.eye(len(rows.space.columns), dtype=bool)[column]
        # A usual row has no past of its own, so rows that have a value in common share the second half of the work.
        _, first, same = np.unique(column * CODES + rows.codes[row, column], return_index=True, return_inverse=True)
        copies = _mixed(rows.take(np.concatenate([row, row[first]])), np.vstack([is_column, ~is_column[first]]))
        if copies.past:
            copies.past.present[len(row) :] = False
        without_it, only_it = np.split(model.verdicts(copies).suspicion, [len(row)])
        credit[row, column] = only_it[same] - without_it
    return np.argsort(-credit.round(4), axis=1, kind="stable")[:, :count]


def _mixed(rows: Coded, is_usual: Array) -> Coded:
    return Coded(rows.space, np.where(is_usual, rows.space.usual, rows.codes), rows.past)

"""Which columns make a model think what it does."""

import numpy as np

from fedids.base import Array
from fedids.model import Model
from fedids.space import Coded


def with_each_column_usual(rows: Coded) -> Coded:
    """For each row and each column, the row with that column as benign rows usually have it."""
    return _mixed(rows, np.eye(len(rows.space.columns), dtype=bool))


def drivers(model: Model, rows: Coded, count: int) -> Array:
    """(rows, count) positions of the columns that add most to each row's suspicion.

    A column is credited with what its absence takes from the row, and with what it alone adds to a usual row.
    The first misses columns that stand in for each other, and the second those that matter only together.
    """
    alone = np.eye(len(rows.space.columns), dtype=bool)
    suspicion = model.verdicts(_mixed(rows, np.vstack([alone, ~alone]))).suspicion.reshape(len(rows), 2, -1)
    credit = np.where(rows.codes == rows.space.usual, -np.inf, suspicion[:, 1] - suspicion[:, 0])
    return np.argsort(-credit.round(4), axis=1, kind="stable")[:, :count]


def _mixed(rows: Coded, is_usual: Array) -> Coded:
    copies = rows.take(np.repeat(np.arange(len(rows)), len(is_usual)))
    return Coded(rows.space, np.where(np.tile(is_usual, (len(rows), 1)), rows.space.usual, copies.codes), copies.past)

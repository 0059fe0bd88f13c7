"""Which columns make a model think what it does."""

import numpy as np

from fedids.features.binning import BINS
from fedids.features.schema import BinnedBatch
from fedids.model.model import Model
from fedids.types import Array


def with_each_column_usual(rows: BinnedBatch) -> BinnedBatch:
    """For each row and each column, the row with that column as benign rows usually have it."""
    alone = np.eye(len(rows.feature_schema.columns), dtype=bool)
    return _mixed(rows.take(np.repeat(np.arange(len(rows)), len(alone))), np.tile(alone, (len(rows), 1)))


def top_columns(model: Model, rows: BinnedBatch, count: int) -> Array:
    """(rows, count) positions of the columns that add most to each row's suspicion.

    A column is credited with what its absence takes from the row, and with what it alone adds to a usual row.
    The first misses columns that stand in for each other, and the second those that matter only together.
    """
    credit = np.full(rows.bin_ids.shape, -np.inf)
    row, column = np.nonzero(rows.bin_ids != rows.feature_schema.usual)
    if len(row):
        is_column = np.eye(len(rows.feature_schema.columns), dtype=bool)[column]
        # A usual row has no past of its own, so rows that have a value in common share the second half of the work.
        _, first, same = np.unique(column * BINS + rows.bin_ids[row, column], return_index=True, return_inverse=True)
        copies = _mixed(rows.take(np.concatenate([row, row[first]])), np.vstack([is_column, ~is_column[first]]))
        if copies.past:
            copies.past.present[len(row) :] = False
        without_it, only_it = np.split(model.predict(copies).alert_logit, [len(row)])
        credit[row, column] = only_it[same] - without_it
    return np.argsort(-credit.round(4), axis=1, kind="stable")[:, :count]


def _mixed(rows: BinnedBatch, is_usual: Array) -> BinnedBatch:
    return BinnedBatch(rows.feature_schema, np.where(is_usual, rows.feature_schema.usual, rows.bin_ids), rows.past)

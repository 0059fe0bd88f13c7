"""Feature attribution by occlusion: a column is occluded by giving it the bin that benign rows usually have."""

import numpy as np

from fedids.features.binning import BINS
from fedids.features.schema import BinnedBatch
from fedids.model.model import Model
from fedids.types import BoolArray, FloatArray, IntArray

_CREDIT_DECIMALS = 4  # So that rounding, which differs with a batch's size, does not reorder columns that tie.


def with_each_column_usual(rows: BinnedBatch) -> BinnedBatch:
    """(rows * columns) rows: each row once for each column, with that column occluded."""
    columns = len(rows.feature_schema.columns)
    copies = rows.take(np.repeat(np.arange(len(rows)), columns))
    is_occluded = np.tile(np.eye(columns, dtype=bool), (len(rows), 1))
    return _occlude(copies, is_occluded)


def top_columns(model: Model, rows: BinnedBatch, count: int) -> IntArray:
    """(rows, count) the positions of the columns that add most to each row's score, the strongest first.

    A column is credited with what occluding it takes from the row, and with what it alone adds to a usual row. The
    first misses columns that stand in for each other, and the second those that matter only together.
    """
    credit = np.full(rows.bin_ids.shape, -np.inf)
    cell_rows, cell_columns = np.nonzero(rows.bin_ids != rows.feature_schema.usual)
    if len(cell_rows):
        credit[cell_rows, cell_columns] = _credit_of_cells(model, rows, cell_rows, cell_columns)
    return np.argsort(-credit.round(_CREDIT_DECIMALS), axis=1, kind="stable")[:, :count]


def _credit_of_cells(model: Model, rows: BinnedBatch, cell_rows: IntArray, cell_columns: IntArray) -> FloatArray:
    """(cells,) in log-odds. It leaves out the scores of the row and of a usual row, which all its cells share."""
    cell_count = len(cell_rows)
    is_own_column = np.eye(len(rows.feature_schema.columns), dtype=bool)[cell_columns]

    # A usual row has no past, so cells with the same column and bin add the same to it, and need one copy in all.
    column_and_bin = cell_columns * BINS + rows.bin_ids[cell_rows, cell_columns]
    _, distinct_cells, distinct_of_cell = np.unique(column_and_bin, return_index=True, return_inverse=True)

    # One batch holds both kinds of copy: first each cell's row without it, and then each distinct cell alone.
    copies = rows.take(np.concatenate([cell_rows, cell_rows[distinct_cells]]))
    copies = _occlude(copies, np.vstack([is_own_column, ~is_own_column[distinct_cells]]))
    if copies.past is not None:
        copies.past.present[cell_count:] = False

    without_cell, cell_alone = np.split(model.predict(copies).alert_logit, [cell_count])
    return cell_alone[distinct_of_cell] - without_cell


def _occlude(rows: BinnedBatch, is_occluded: BoolArray) -> BinnedBatch:
    bin_ids = np.where(is_occluded, rows.feature_schema.usual, rows.bin_ids)
    return BinnedBatch(rows.feature_schema, bin_ids, rows.past)

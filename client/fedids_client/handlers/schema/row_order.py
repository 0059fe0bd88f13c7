"""Whether a column of numbers only tells where in its file a row stands, as counters, offsets and clocks do.

Attacks are recorded in stretches, so a model would learn the stretches from such a column, and nothing about attacks.
"""

import re

import numpy as np
import pandas as pd

from fedids.types import FloatArray

_MIN_STEPS = 5
_MIN_RANK_CORRELATION = 0.98
_NAME_OF_A_CLOCK = re.compile(r"time|clock|elapsed|tick|offset|seq|count(er)?$|total|cum")
_BULK_QUANTILES = (0.1, 0.9)
_MIN_BULK_OF_A_CLOCK = 0.55  # The part of the whole range that lies between those. It is 0.8 for even steps.
_MIN_RISING_ROWS = 0.8  # As a fraction, for a counter that restarts.
_MAX_REPEATED_FALLS = 0.1  # As a fraction of its falls.


def follows_row_order(column: FloatArray, name: str, *, may_restart: bool) -> bool:
    """Whether a column runs with the order of its rows, forwards or backwards.

    Args:
        column: (rows,), with NaN where a number is missing.
        name: The column's name, which settles the case of a sorted column with uneven steps.
        may_restart: Whether a counter that starts again now and then counts too.
    """
    rows = np.flatnonzero(~np.isnan(column))
    values = column[rows]
    changes = np.flatnonzero(np.diff(values))
    # A count over a window also climbs, but only until the window is full.
    if len(changes) < _MIN_STEPS or np.ptp(rows[changes]) < len(column) / 2:
        return False
    steps = np.diff(values)[changes]
    if np.mean(steps < 0) > 0.5:  # The latest rows come first.
        values = values[::-1]
        steps = -steps[::-1]
    if (steps > 0).all():
        return bool(_NAME_OF_A_CLOCK.search(name)) or not _has_tails(values)
    return (may_restart and _counts_up_and_restarts(steps, len(values))) or _grows_throughout(values)


def _has_tails(ascending: FloatArray) -> bool:
    """A file can be sorted by a measurement. Most of those values lie close together, whereas a clock runs evenly."""
    low, high = np.quantile(ascending, _BULK_QUANTILES)
    return bool(high - low < _MIN_BULK_OF_A_CLOCK * (ascending[-1] - ascending[0]))


def _counts_up_and_restarts(steps: FloatArray, rows: int) -> bool:
    """As in captures that were joined. A tank's level also falls now and then, but takes several rows to do so."""
    falls = steps < 0
    repeated_falls = np.count_nonzero(falls[1:] & falls[:-1])
    rises_with_each_row = np.count_nonzero(~falls) >= _MIN_RISING_ROWS * (rows - 1)
    return bool(rises_with_each_row and repeated_falls <= _MAX_REPEATED_FALLS * np.count_nonzero(falls))


def _grows_throughout(values: FloatArray) -> bool:
    """As the numbers of connections do, whose packets are interleaved. The test is Spearman's correlation."""
    correlation = np.corrcoef(pd.Series(values).rank(), np.arange(len(values)))[0, 1]
    return bool(abs(correlation) >= _MIN_RANK_CORRELATION)

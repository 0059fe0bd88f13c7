"""Whether a column of numbers only tells where in its file a row stands, as counters, offsets and clocks do.

Attacks are recorded in stretches, so a model would learn the stretches from such a column, and nothing about attacks.
"""

import re

import numpy as np
import pandas as pd

from fedids.types import Array

_FEWEST_STEPS = 5
_MIN_RANK_CORRELATION = 0.98
_NAME_OF_A_CLOCK = re.compile(r"time|clock|elapsed|tick|offset|seq|count(er)?$|total|cum")


def follows_row_order(column: Array, name: str, *, may_restart: bool) -> bool:
    """`column` has a number or NaN for each row."""
    rows = np.flatnonzero(~np.isnan(column))
    values = column[rows]
    changes = np.flatnonzero(np.diff(values))
    # A count over a window also climbs, but only until the window is full.
    if len(changes) < _FEWEST_STEPS or np.ptp(rows[changes]) < len(column) / 2:
        return False
    steps = np.diff(values)[changes]
    if np.mean(steps < 0) > 0.5:  # The latest rows come first.
        values, steps = values[::-1], -steps[::-1]
    if (steps > 0).all():
        return bool(_NAME_OF_A_CLOCK.search(name)) or not _has_tails(values)
    return (may_restart and _counts_up_and_restarts(steps, len(values))) or _grows_throughout(values)


def _has_tails(ascending: Array) -> bool:
    """A file can be sorted by a measurement. Most of those values lie close together, whereas a clock runs evenly."""
    low, high = np.quantile(ascending, [0.1, 0.9])
    return bool(high - low < 0.55 * (ascending[-1] - ascending[0]))


def _counts_up_and_restarts(steps: Array, rows: int) -> bool:
    """As in captures that were joined. A tank's level also falls now and then, but takes several rows to do so."""
    falls = steps < 0
    falls_again = np.count_nonzero(falls[1:] & falls[:-1])
    rises_with_each_row = np.count_nonzero(~falls) >= 0.8 * (rows - 1)
    return bool(rises_with_each_row and falls_again <= 0.1 * np.count_nonzero(falls))


def _grows_throughout(values: Array) -> bool:
    """As the numbers of connections do, whose packets are interleaved."""
    correlation = np.corrcoef(pd.Series(values).rank(), np.arange(len(values)))[0, 1]
    return bool(abs(correlation) >= _MIN_RANK_CORRELATION)

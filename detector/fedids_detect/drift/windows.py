"""Cuts a stream of records into consecutive windows, each with a minimum of records and of time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedids.types import BoolArray, FloatArray

_MIN_WINDOW_S = 300  # So that a burst, however many records it has, fills one window or two.
_NEAR_SEARCH_ROWS = 1000


class ClosedWindow(NamedTuple):
    """The totals of a finished window."""

    rows: int
    alarms: int


class Segment(NamedTuple):
    """Consecutive records of a batch that fall in one window.

    Attributes:
        rows: Their positions in the batch.
        closed: The whole window's totals if these are its last records, and otherwise None.
    """

    rows: slice
    closed: ClosedWindow | None


@dataclass
class OpenWindow:
    """The window that is being filled. Its fields are stored under these names."""

    rows: int = 0
    alarms: int = 0
    opened_s: float = 0.0  # The time of its first record.

    def add(self, times_s: FloatArray, is_alarming: BoolArray, min_rows: int) -> Iterator[Segment]:
        """Count a batch of records, and start afresh whenever the window is complete.

        Args:
            times_s: (records,) Unix times.
            is_alarming: (records,) Which of them are alarms.
            min_rows: How many records a window needs.

        Yields:
            The batch, cut at each window's end.
        """
        start = 0
        while start < len(times_s):
            if not self.rows:
                self.opened_s = float(times_s[start])
            earliest_last_row = start + max(0, min_rows - self.rows - 1)
            last_row = self._first_late_row(times_s, earliest_last_row)
            stop = len(times_s) if last_row is None else last_row + 1
            self.rows += stop - start
            self.alarms += int(np.count_nonzero(is_alarming[start:stop]))
            closed = None if last_row is None else self._close()
            yield Segment(slice(start, stop), closed)
            start = stop

    def _first_late_row(self, times_s: FloatArray, start: int) -> int | None:
        """The first row from `start` on whose time is far enough from the window's opening."""
        # Slow traffic has many short windows, and searching the whole batch for each would take quadratic time.
        for stop in (start + _NEAR_SEARCH_ROWS, len(times_s)):
            is_late = np.abs(times_s[start:stop] - self.opened_s) >= _MIN_WINDOW_S
            if is_late.any():
                return start + int(is_late.argmax())
        return None

    def _close(self) -> ClosedWindow:
        closed = ClosedWindow(self.rows, self.alarms)
        self.rows = 0
        self.alarms = 0
        return closed

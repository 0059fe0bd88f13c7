"""The records' clock, read so that one record, device or sensor with a wrong time does no lasting harm.

Incidents, alerts, drift and `calibrate` all go by when a record ended, and by what its neighbours say the time is.
"""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fedids.parsing.times import DAY_S
from fedids.types import Array

HOUR_S = 3600
_NEIGHBOURS = 15
_REMEMBERED_HOURS = 1000
_RECENT_S = 120


@dataclass(frozen=True)
class Times:
    """Of each record of a batch."""

    own_s: Array
    usual_s: Array  # The median of its own time and those just before it, which a few wrong ones cannot move.
    hours: Array  # How many hours the stream has gone through. A jump of any length, in either direction, is one.

    def for_alerts(self, rows: Array, *, is_live: bool) -> list[float]:
        """A SIEM shows only recent alerts, so a live one is never dated far from the present."""
        own_s = self.own_s[rows]
        now_s = time.time()
        if is_live:
            return list(np.where(np.abs(own_s - now_s) <= _RECENT_S, own_s, now_s).tolist())
        # After a real gap in a log, it is the record and not those before it that is nearer to the present.
        usual_s = self.usual_s[rows]
        is_wrong = np.abs(own_s - now_s) > np.abs(usual_s - now_s) + DAY_S
        return list(np.where(is_wrong, usual_s, own_s).tolist())


class Clock:
    """Gives the same times however a stream is cut into batches."""

    def __init__(self, state: dict[str, Any] | None = None) -> None:
        state = state or {"latest_s": [], "seen": [], "hours": 0, "last_counted": None}
        self._latest_s = np.array(state["latest_s"])
        self._seen: dict[float, None] = dict.fromkeys(state["seen"])
        self._hours: int = state["hours"]
        self._last_counted: float | None = state["last_counted"]  # None if the last new hour was not counted.

    def read(self, times_s: Array) -> Times:
        """`times_s` are those of one or more records."""
        earlier_s = self._latest_s if len(self._latest_s) else np.full(_NEIGHBOURS - 1, times_s[0])
        both_s = np.concatenate([earlier_s, times_s])
        self._latest_s = both_s[1 - _NEIGHBOURS :]
        middle = _NEIGHBOURS // 2
        usual_s = np.partition(sliding_window_view(both_s, _NEIGHBOURS), middle, axis=1)[:, middle].copy()

        clock_hours = usual_s // HOUR_S
        changes = np.flatnonzero(np.diff(clock_hours, prepend=np.nan))
        counts = [self._count(hour) for hour in clock_hours[changes].tolist()]
        return Times(times_s, usual_s, np.repeat(counts, np.diff(changes, append=len(times_s))))

    def note_the_present(self) -> None:
        """For a live stream, whose hours go on even if its only sensor's clock has stopped."""
        self._count(time.time() // HOUR_S)

    def state(self) -> dict[str, Any]:
        return {
            "latest_s": self._latest_s.tolist(),
            "seen": list(self._seen),
            "hours": self._hours,
            "last_counted": self._last_counted,
        }

    def _count(self, hour: float) -> int:
        if hour in self._seen:
            return self._hours
        self._seen[hour] = None
        if len(self._seen) > _REMEMBERED_HOURS:
            del self._seen[next(iter(self._seen))]
        # Two clocks that are days apart take turns at bringing a new hour, and together they must count only one.
        if self._last_counted is not None and abs(hour - self._last_counted) * HOUR_S > DAY_S:
            self._last_counted = None
        else:
            self._last_counted = hour
            self._hours += 1
        return self._hours

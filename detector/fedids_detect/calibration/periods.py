"""Which periods some logs cover."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fedids.parsing.times import DAY_S
from fedids_detect.clock import HOUR_S, Times

_BUCKET_S = 600
_LONGEST_PAUSE_S = 2 * DAY_S
_SAME_ERA_S = 365 * DAY_S
_STRAY_SHARE = 0.1  # Of the largest period's records.


@dataclass(frozen=True)
class Period:
    """A stretch of time with traffic, and where its records lie in the input."""

    from_s: float
    to_s: float
    first_row: int
    last_row: int
    rows: int

    def joined(self, other: "Period") -> "Period":
        return Period(
            from_s=min(self.from_s, other.from_s),
            to_s=max(self.to_s, other.to_s),
            first_row=min(self.first_row, other.first_row),
            last_row=max(self.last_row, other.last_row),
            rows=self.rows + other.rows,
        )

    def is_by_another_clock(self, larger: "Period") -> bool:
        """Whether its records lie among those of the larger period, or are a few that lie a year away from it."""
        shared_rows = min(self.last_row, larger.last_row) - max(self.first_row, larger.first_row)
        is_stray = self.rows < _STRAY_SHARE * larger.rows and abs(self.from_s - larger.from_s) > _SAME_ERA_S
        return is_stray or shared_rows > (self.last_row - self.first_row) / 2


class Periods:
    def __init__(self) -> None:
        self._buckets: dict[float, Period] = {}
        self._rows = 0

    def add(self, times: Times) -> None:
        times_s = np.where(np.abs(times.own_s - times.usual_s) < _BUCKET_S, times.own_s, times.usual_s)
        buckets = times_s // _BUCKET_S
        order = np.argsort(buckets, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(buckets[order])) + 1):
            first_row, last_row = (self._rows + rows[[0, -1]]).tolist()
            part = Period(float(times_s[rows].min()), float(times_s[rows].max()), first_row, last_row, len(rows))
            bucket = float(buckets[rows[0]])
            self._buckets[bucket] = part.joined(self._buckets[bucket]) if bucket in self._buckets else part
        self._rows += len(times_s)

    def covered(self) -> list[Period]:
        """In order, and without those that a wrong clock has made."""
        kept: list[Period] = []
        for period in sorted(self._stretches(), key=lambda period: -period.rows):
            if not any(map(period.is_by_another_clock, kept)):
                kept.append(period)
        return sorted(kept, key=lambda period: period.from_s)

    def _stretches(self) -> list[Period]:
        buckets = [self._buckets[bucket] for bucket in sorted(self._buckets)]
        gaps_s = [later.from_s - earlier.to_s for earlier, later in pairwise(buckets)]
        # A silence that recurs, such as the night, belongs to the traffic. One wrong clock makes two at the most.
        recurring_s = sorted(gaps_s)[-3] if len(gaps_s) >= 3 else 0
        longest_pause_s = min(max(HOUR_S, 2 * recurring_s), _LONGEST_PAUSE_S)
        stretches = buckets[:1]
        for gap_s, bucket in zip(gaps_s, buckets[1:], strict=True):
            if gap_s <= longest_pause_s:
                stretches[-1] = stretches[-1].joined(bucket)
            else:
                stretches.append(bucket)
        return stretches

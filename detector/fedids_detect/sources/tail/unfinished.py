"""Watches for the logs that were last seen before their end. One that cannot be found again is a loss."""

import time
from collections.abc import Iterable

from fedids.errors import printable
from fedids_detect.sources.tail.locations import LogLocations
from fedids_detect.sources.tail.positions import Positions
from fedids_detect.state.losses import Losses

_CAUSE = "was replaced while the detector was not reading, and no copy was found to read its end from"


class UnfinishedLogs:
    """Logs that were truncated under the reader, or were being followed when the detector last stopped."""

    def __init__(
        self, locations: LogLocations, positions: Positions, losses: Losses, ids: Iterable[int], patience_s: float
    ) -> None:
        """`ids` are those of their positions. A log that stays out of sight for `patience_s` seconds is lost."""
        self._locations = locations
        self._positions = positions
        self._losses = losses
        self._patience_s = patience_s
        self._missing_since_s: dict[int, float | None] = dict.fromkeys(ids)  # None until the first check.

    @property
    def ids(self) -> list[int]:
        """Of those that have been neither found again nor given up."""
        return [position_id for position_id in self._missing_since_s if position_id not in self._positions.found_ids]

    def add(self, position_id: int) -> None:
        """Begin to look for a copy of the log that has this position."""
        self._positions.found_ids.discard(position_id)
        self._missing_since_s[position_id] = None

    def check(self) -> None:
        """Give up those that have been missing for too long. Call it after each scan that left no file half written."""
        now_s = time.monotonic()
        still_missing: dict[int, float | None] = {}
        is_any_lost = False
        for position_id in self.ids:
            if self._is_unchanged(position_id):
                continue
            since_s = self._missing_since_s[position_id] or now_s
            if now_s - since_s < self._patience_s:
                still_missing[position_id] = since_s
            else:
                is_any_lost = True
        self._missing_since_s = still_missing
        if is_any_lost:
            self._losses.add(f"{printable(str(self._locations.path))} {_CAUSE}", None)

    def _is_unchanged(self, position_id: int) -> bool:
        """A file that has not changed since it was read to its end is not opened, and so is never found."""
        position = self._positions.by_id.get(position_id)
        if position is None:
            return True
        return any(stat.signature == position.finished_signature for stat in self._locations.stats())

"""Logs that were last seen before their end. One that cannot be found again is a loss."""

import time
from collections.abc import Iterable

from fedids.errors import printable
from fedids_detect.sources.tail.locations import LogLocations
from fedids_detect.sources.tail.positions import Positions
from fedids_detect.state.losses import Losses

_CAUSE = "was replaced while the detector was not reading, and no copy was found to read its end from"


class Unfinished:
    def __init__(
        self, place: LogLocations, positions: Positions, losses: Losses, ids: Iterable[int], patience_s: float
    ) -> None:
        """`ids` are those of their positions. One that stays out of sight for `patience_s` is lost."""
        self._place, self._positions, self._losses = place, positions, losses
        self._patience_s = patience_s
        self._missed_since_s: dict[int, float | None] = dict.fromkeys(ids)

    @property
    def ids(self) -> list[int]:
        return [number for number in self._missed_since_s if number not in self._positions.matched]

    def add(self, number: int) -> None:
        self._positions.matched.discard(number)
        self._missed_since_s[number] = None

    def check(self) -> None:
        """After each look at the input that left no file half written."""
        now_s = time.monotonic()
        missed = {
            number: self._missed_since_s[number] or now_s for number in self.ids if not self._is_unchanged(number)
        }
        self._missed_since_s = {
            number: since_s for number, since_s in missed.items() if now_s - since_s < self._patience_s
        }
        if len(self._missed_since_s) < len(missed):
            self._losses.add(f"{printable(str(self._place.path))} {_CAUSE}", None)

    def _is_unchanged(self, number: int) -> bool:
        """Such a file is not even opened."""
        position = self._positions.by_id.get(number)
        return position is None or any(entry.signature == position.seen for entry in self._place.entries())

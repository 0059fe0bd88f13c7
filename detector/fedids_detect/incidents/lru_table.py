"""A table of bounded size for open incidents, and for the crowds that may widen them."""

from collections import OrderedDict
from typing import Generic, Protocol, TypeVar

from fedids_detect.incidents.groupings import Key

_MAX_KEYS = 50_000
_MAX_CLOCKS = 3  # Sensors whose clocks disagree each have their own incident under one key.
_FORGOTTEN_HOURS = 100


class _Dated(Protocol):
    last_hour: int


Entry = TypeVar("Entry", bound=_Dated)


class LruTable(Generic[Entry]):
    """The entries of the keys that were last used, and which keys have changed since they were stored."""

    def __init__(self, *, is_stored: bool) -> None:
        self.entries: OrderedDict[Key, list[Entry]] = OrderedDict()
        self.changed: set[Key] = set()
        self.latest: Key | None = None  # To use this key again changes nothing.
        self._is_stored = is_stored

    def note_as_stored(self) -> None:
        self.changed.clear()
        self.latest = None

    def use(self, key: Key) -> None:
        self.latest = key
        self.entries.move_to_end(key)
        if self._is_stored:
            self.changed.add(key)

    def add(self, key: Key, entry: Entry) -> None:
        self.entries[key] = [entry, *self.entries.get(key, ())][:_MAX_CLOCKS]
        self.use(key)
        while len(self.entries) > _MAX_KEYS or self._oldest_hour() < entry.last_hour - _FORGOTTEN_HOURS:
            forgotten, _ = self.entries.popitem(last=False)
            if self._is_stored:
                self.changed.add(forgotten)

    def _oldest_hour(self) -> int:
        return max(entry.last_hour for entry in next(iter(self.entries.values())))

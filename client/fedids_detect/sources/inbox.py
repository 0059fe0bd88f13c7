"""Lines that have arrived faster than they can be scored. They wait in the store, where a broker would drop them."""

from fedids.readers import BLOCK_BYTES
from fedids_detect.store import Store

_MOST_BYTES = 1_000_000_000


class Inbox:
    """Blocks of lines, first in, first out. One that is taken before the next save is never written."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unsaved: list[bytearray] = []
        self._taken_id: int | None = None
        self.waiting_bytes = int(store.execute("SELECT total(length(lines)) FROM inbox").fetchone()[0])

    @property
    def is_full(self) -> bool:
        return self.waiting_bytes >= _MOST_BYTES

    def add(self, lines: bytes) -> None:
        if not self._unsaved or len(self._unsaved[-1]) >= BLOCK_BYTES:
            self._unsaved.append(bytearray())
        self._unsaved[-1] += lines
        self.waiting_bytes += len(lines)

    def take(self) -> bytes:
        """The oldest block, if any. Once between saves."""
        if self.waiting_bytes > sum(map(len, self._unsaved)):
            self._taken_id, block = self._store.execute("SELECT id, lines FROM inbox ORDER BY id LIMIT 1").fetchone()
        else:
            block = self._unsaved.pop(0) if self._unsaved else b""
        self.waiting_bytes -= len(block)
        return bytes(block)

    def save(self) -> None:
        if self._taken_id:
            self._store.execute("DELETE FROM inbox WHERE id = ?", [self._taken_id])
        self._store.execute_each("INSERT INTO inbox VALUES (NULL, ?)", [(block,) for block in self._unsaved])

    def confirm(self) -> None:
        self._unsaved, self._taken_id = [], None

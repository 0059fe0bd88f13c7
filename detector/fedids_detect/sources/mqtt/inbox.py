"""Lines that have arrived faster than they can be scored. They wait in the store, where a broker would drop them."""

from fedids.readers.table_files import BLOCK_BYTES
from fedids_detect.state.store import Store

_MAX_BYTES = 1_000_000_000


class Inbox:
    """Numbered blocks of lines, first in, first out. One that is scored before the next save is never written."""

    def __init__(self, store: Store) -> None:
        self._store = store
        first, last, size = store.execute("SELECT min(id), max(id), total(length(lines)) FROM inbox").fetchone()
        self._scored_id = self._taken_id = (first or 1) - 1
        self._last_id: int = last or 0
        self._unsaved: dict[int, bytearray] = {}
        self.waiting_bytes = int(size)

    @property
    def is_full(self) -> bool:
        return self.waiting_bytes >= _MAX_BYTES

    def add(self, lines: bytes) -> None:
        block = self._unsaved.get(self._last_id)
        if block is None or len(block) >= BLOCK_BYTES:
            self._last_id += 1
            block = self._unsaved[self._last_id] = bytearray()
        block += lines
        self.waiting_bytes += len(lines)

    def take(self) -> bytes:
        """The next block, if any. Save and confirm before adding more."""
        if self._taken_id == self._last_id:
            return b""
        self._taken_id += 1
        query = "SELECT lines FROM inbox WHERE id = ?"
        block = self._unsaved.get(self._taken_id) or self._store.execute(query, [self._taken_id]).fetchone()[0]
        self.waiting_bytes -= len(block)
        return bytes(block)

    def mark_scored(self) -> None:
        """The blocks that were taken go at the next save."""
        self._scored_id = self._taken_id

    def save(self) -> None:
        self._store.execute("DELETE FROM inbox WHERE id <= ?", [self._scored_id])
        unscored = [(number, block) for number, block in self._unsaved.items() if number > self._scored_id]
        self._store.execute_each("INSERT INTO inbox VALUES (?, ?)", unscored)

    def confirm(self) -> None:
        self._unsaved = {}

"""A queue in the store for lines that arrive faster than they can be scored. The broker would drop them."""

from fedids.readers.table_files import BLOCK_BYTES
from fedids_detect.state.store import Store

_MAX_BYTES = 1_000_000_000


class Inbox:
    """Numbered blocks of lines, first in, first out. A block that is scored before the next save is never written.

    Three ids divide the queue, and `_scored_id <= _taken_id <= _last_id`. A block may be taken but not yet scored,
    because flows that must be paired or sorted are held back.

    Attributes:
        waiting_bytes: In the blocks that have not been taken.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        query = "SELECT coalesce(min(id), 1), coalesce(max(id), 0), total(length(lines)) FROM inbox"
        first_id, last_id, stored_bytes = store.execute(query).fetchone()
        self._scored_id: int = first_id - 1
        self._taken_id = self._scored_id
        self._last_id: int = last_id
        self._unsaved: dict[int, bytearray] = {}
        self.waiting_bytes = int(stored_bytes)

    @property
    def is_full(self) -> bool:
        return self.waiting_bytes >= _MAX_BYTES

    def add(self, lines: bytes) -> None:
        """Append whole lines to the last block, or to a new one if that is full or has been saved."""
        block = self._unsaved.get(self._last_id)
        if block is None or len(block) >= BLOCK_BYTES:
            block = bytearray()
            self._last_id += 1
            self._unsaved[self._last_id] = block
        block += lines
        self.waiting_bytes += len(lines)

    def take(self) -> bytes:
        """The next block, or nothing if none waits. Save and confirm before adding more."""
        if self._taken_id == self._last_id:
            return b""
        self._taken_id += 1
        if self._taken_id in self._unsaved:
            block = bytes(self._unsaved[self._taken_id])
        else:
            block = self._store.execute("SELECT lines FROM inbox WHERE id = ?", [self._taken_id]).fetchone()["lines"]
        self.waiting_bytes -= len(block)
        return block

    def mark_scored(self) -> None:
        """Let the next save delete all the blocks that have been taken."""
        self._scored_id = self._taken_id

    def save(self) -> None:
        """Delete the scored blocks, and write the new ones that are not scored."""
        self._store.execute("DELETE FROM inbox WHERE id <= ?", [self._scored_id])
        unscored = [(block_id, block) for block_id, block in self._unsaved.items() if block_id > self._scored_id]
        self._store.execute_each("INSERT INTO inbox VALUES (?, ?)", unscored)

    def confirm(self) -> None:
        """Note that the new blocks are committed."""
        self._unsaved = {}

"""How far each file has been read. A file is known by its content, so renaming or packing it changes nothing."""

from dataclasses import astuple, dataclass, replace
from typing import IO

from fedids_detect.store import Store

_HEAD_BYTES = 2048  # Beyond the header, which many files share.
_TAIL_BYTES = 256


@dataclass
class Position:
    id: int
    head: bytes = b""  # The first bytes,
    offset: int = 0
    tail: bytes = b""  # and the last ones before the offset.
    header: bytes = b""
    inode: str = ""
    seen: str = ""  # The file's size and time when it was last read to its end.

    def advance(self, lines: bytes, header: bytes) -> None:
        if len(self.head) == self.offset:
            self.head += lines[: max(0, len(header) + _HEAD_BYTES - len(self.head))]
        self.offset, self.header = self.offset + len(lines), header
        self.tail = (self.tail + lines[-_TAIL_BYTES:])[-_TAIL_BYTES:]


class Positions:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.all = [Position(*row) for row in store.execute("SELECT * FROM positions ORDER BY id")]

    def find(self, stream: IO[bytes], inode: str) -> Position | None:
        """Where to go on, with the stream there. None if it holds only the beginning of what was read elsewhere."""
        head = stream.read(max((len(known.head) for known in self.all), default=0))
        is_part = False
        begun = [known for known in self.all if known.head and known.head[: len(head)] == head[: len(known.head)]]
        for known in sorted(begun, key=lambda known: -known.offset):
            stream.seek(known.offset - len(known.tail))
            if (tail := stream.read(len(known.tail))) == known.tail and len(head) >= len(known.head):
                return known if known.inode == inode else self._add(replace(known, inode=inode, seen=""))
            # A shorter file is a copy in the making, unless it is the same file, which was then truncated.
            is_part |= len(tail) < len(known.tail) and known.inode != inode
        stream.seek(0)
        return None if is_part else Position(0, inode=inode)

    def save(self, position: Position) -> None:
        if not position.id:
            self._add(position)
        self._store.execute("REPLACE INTO positions VALUES (?, ?, ?, ?, ?, ?, ?)", astuple(position))

    def _add(self, position: Position) -> Position:
        position.id = self.all[-1].id + 1 if self.all else 1
        self.all.append(position)
        return position

"""How far each file has been read. A file is known by its content, so renaming or packing it changes nothing."""

import os
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from typing import IO

from fedids_detect.state.store import Store

FLOW_HASH_BYTES = 4
_HEAD_BYTES = 2048  # Beyond the header, which many files share.
_TAIL_BYTES = 256
_MAX_GONE = 50_000  # Files that are remembered after they have gone.
_LAST_ID = 2**63


@dataclass
class Position:
    id: int  # 0 until it is first saved.
    head: bytes = b""  # The first bytes,
    offset: int = 0
    tail: bytes = b""  # and the last ones before the offset.
    header: bytes = b""
    inode: str = ""
    seen: str = ""  # The file's signature when it was last read to its end.
    # Of a Zeek log, to know it in another form:
    first_flows: bytes = b""  # a hash of each of its first flows,
    flows: int = 0  # and how many have been read.

    def advance(self, lines: bytes, header: bytes) -> None:
        if len(self.head) == self.offset:
            self.head += lines[: max(0, len(header) + _HEAD_BYTES - len(self.head))]
        self.offset, self.header = self.offset + len(lines), header
        self.tail = (self.tail + lines[-_TAIL_BYTES:])[-_TAIL_BYTES:]


class Positions:
    def __init__(self, store: Store) -> None:
        self._store = store
        rows = store.execute(
            "SELECT positions.*, coalesce(first_flows, x''), coalesce(flows, 0)"
            " FROM positions LEFT JOIN zeek_logs USING (id) ORDER BY id"
        )
        self.by_id = {row[0]: Position(*row) for row in rows}
        self.matched: set[int] = set()  # The ids of those that `find` has given, or gone on from.
        self._index()

    def _index(self) -> None:
        self._indexed_heads = {known.id: known.head for known in self.by_id.values()}
        self._heads = sorted((head, number) for number, head in self._indexed_heads.items())
        self._longest_head = max(map(len, self._indexed_heads.values()), default=0)
        self._by_first_flow: dict[bytes, set[int]] = defaultdict(set)
        for known in self.by_id.values():
            self._by_first_flow[known.first_flows[:FLOW_HASH_BYTES]].add(known.id)
        self.signatures = {known.seen for known in self.by_id.values()}

    @property
    def latest_header(self) -> bytes:
        return next(reversed(self.by_id.values())).header if self.by_id else b""

    def find(self, stream: IO[bytes], inode: str) -> Position | None:
        """Where to go on, with the stream there. None if it may hold only the beginning of another file."""
        head = stream.read(self._longest_head)
        is_part = False
        for known in sorted(self._beginning_like(head), key=lambda known: -known.offset):
            stream.seek(known.offset - len(known.tail))
            if (tail := stream.read(len(known.tail))) == known.tail and len(head) >= len(known.head):
                self.matched.add(known.id)
                return known if known.inode == inode else replace(known, id=0, inode=inode, seen="")
            # A shorter file is a copy in the making, unless it is the same file, which was then truncated.
            is_part |= len(tail) < len(known.tail) and known.inode != inode
        stream.seek(0)
        return None if is_part else Position(0, inode=inode)

    def with_beginning_of(self, stream: IO[bytes]) -> list[Position]:
        return list(self._beginning_like(stream.read(self._longest_head)))

    def with_head(self, head: bytes) -> Position | None:
        return next((known for known in self._beginning_like(head) if known.head == head), None)

    def with_first_flow(self, position: Position) -> list[Position]:
        return [self.by_id[number] for number in self._by_first_flow.get(position.first_flows[:FLOW_HASH_BYTES], ())]

    def has_inode(self, inode: str) -> bool:
        return any(known.inode == inode for known in self.by_id.values())

    def add(self, position: Position) -> None:
        """Make it known to later searches, as it now is."""
        if not position.id:
            position.id = next(reversed(self.by_id), 0) + 1
            self.by_id[position.id] = position
        if (indexed := self._indexed_heads.get(position.id)) != position.head:
            if indexed is not None:
                del self._heads[bisect_left(self._heads, (indexed, position.id))]
            insort(self._heads, (position.head, position.id))
            self._indexed_heads[position.id] = position.head
            self._longest_head = max(self._longest_head, len(position.head))
        self._by_first_flow[position.first_flows[:FLOW_HASH_BYTES]].add(position.id)
        self.signatures.add(position.seen)

    def save(self, position: Position) -> None:
        *place, first_flows, flows = astuple(position)
        self._store.execute("REPLACE INTO positions VALUES (?, ?, ?, ?, ?, ?, ?)", place)
        if flows:
            self._store.execute("REPLACE INTO zeek_logs VALUES (?, ?, ?)", [position.id, first_flows, flows])

    def forget_gone(self, inodes: set[str]) -> None:
        """The oldest of those whose files have gone. A file that is still there is never forgotten."""
        gone = [known.id for known in self.by_id.values() if known.inode not in inodes]
        if forgotten := gone[:-_MAX_GONE]:
            for table in ("positions", "zeek_logs"):
                self._store.execute_each(f"DELETE FROM {table} WHERE id = ?", [[number] for number in forgotten])
            for number in forgotten:
                del self.by_id[number]
            self._index()

    def _beginning_like(self, head: bytes) -> Iterator[Position]:
        """Those whose head begins with this one, or is its beginning."""
        heads = self._heads
        at = bisect_right(heads, (head, _LAST_ID))
        for later in range(at, len(heads)):
            if not heads[later][0].startswith(head):
                break
            yield self.by_id[heads[later][1]]
        while at and (earlier := heads[at - 1][0]):
            if head.startswith(earlier):
                yield self.by_id[heads[at - 1][1]]
                at -= 1
            else:  # Any further beginning of the head is also a beginning of this one.
                shared = os.path.commonprefix([head, earlier])  # noqa: RUF071
                at = bisect_right(heads, (shared, _LAST_ID))

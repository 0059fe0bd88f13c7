"""One open file, read on from its position."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

from fedids.errors import InputError
from fedids.readers import BLOCK_BYTES, packed, parquet_batches
from fedids.readers.decoder import Decoder
from fedids.readers.lines import Batch, Complaint
from fedids_detect.sources.base import whole_lines
from fedids_detect.sources.positions import Position, Positions

_FIRST_BYTES = 1 << 16  # Enough to tell what a file is.
_PARQUET_ROWS = 1 << 14


def inode_of(status: os.stat_result) -> str:
    return f"{status.st_dev}:{status.st_ino}"


def signature_of(status: os.stat_result) -> str:
    return f"{inode_of(status)}:{status.st_size}:{status.st_mtime_ns}"


class TruncatedError(Exception):
    """What was read before is no longer there."""


class Reading:
    def __init__(self, path: Path, positions: Positions, complaint: Complaint) -> None:
        self.path, self.decoder, self._complaint = path, Decoder(complaint, rows_are_lines=True), complaint
        self.grew_s, self._rest = time.monotonic(), b""
        with ExitStack() as stack:
            self._stream = stack.enter_context(packed.unpacked(path))
            status = path.stat() if packed.is_packed(path) else os.fstat(self._stream.fileno())
            self.inode, self.signature = inode_of(status), signature_of(status)
            self._is_parquet = self._stream.read(len(packed.PARQUET)) == packed.PARQUET
            self._stream.seek(0)
            found = self._parquet_position(positions) if self._is_parquet else positions.find(self._stream, self.inode)
            self.is_partial_copy, self.position = found is None, found or Position(0)
            self.decoder.resume(self.position.header)
            self.close = stack.pop_all().close

    @property
    def can_grow(self) -> bool:
        return not (self._is_parquet or packed.is_packed(self.path))

    def batches(self) -> Iterator[list[Batch]]:
        """Up to the last whole line there is."""
        if self._is_parquet:
            yield from self._parquet_batches()
        while not self._is_parquet and (arrived := self._arrived()):
            lines, self._rest = whole_lines(self._rest + arrived)
            self.grew_s = time.monotonic()
            if not lines and not self.position.offset and b"\0" in self._rest:  # No text, so no line end will come.
                lines, self._rest = self._rest, b""
            if lines:
                batches = list(self.decoder.feed(lines, opens=not self.position.offset))
                self.position.advance(lines, self.decoder.header)
                yield batches

    def last_batches(self) -> list[Batch]:
        """A last line without its end. If that is no record yet, it is read again should the file grow."""
        batches = list(self.decoder.feed(self._rest, opens=not self.position.offset)) if self._rest else []
        if any(len(batch.table) for batch in batches):
            self.position.advance(self._rest, self.decoder.header)
        self.position.seen, self._rest = self.signature, b""
        return batches

    def _arrived(self) -> bytes:
        position = self.position
        if not self.can_grow:
            packed.check_unpacking(self._stream)
            return self._stream.read(BLOCK_BYTES if position.offset else _FIRST_BYTES)
        descriptor, known = self._stream.fileno(), position.tail + self._rest
        self.signature = signature_of(os.fstat(descriptor))
        arrived = os.pread(
            descriptor, BLOCK_BYTES if position.offset else _FIRST_BYTES, position.offset + len(self._rest)
        )
        if os.pread(descriptor, len(known), position.offset - len(position.tail)) != known:
            raise TruncatedError
        return arrived

    def _parquet_position(self, positions: Positions) -> Position:
        """Its offset counts rows. The end of the file describes all the rest."""
        self._stream.seek(max(0, self._stream.seek(0, os.SEEK_END) - _FIRST_BYTES))
        head = packed.PARQUET + self._stream.read()
        return next((known for known in positions.all if known.head == head), Position(0, head, inode=self.inode))

    def _parquet_batches(self) -> Iterator[list[Batch]]:
        rows = 0
        for table in parquet_batches(self._stream):
            if reason := self._complaint(table.column_names):
                raise InputError(reason)
            for part in table.to_batches(_PARQUET_ROWS):
                if (rows := rows + len(part)) > self.position.offset:
                    self.position.offset = rows
                    yield [Batch("Parquet", pa.table(part))]

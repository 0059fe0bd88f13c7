"""One open file, read on from its position."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

from fedids.errors import InputError
from fedids.readers import compression
from fedids.readers.decoder import Decoder
from fedids.readers.flow_buffer import FlowBuffer
from fedids.readers.formats.base import Batch, Origin, SchemaCheck
from fedids.readers.table_files import BLOCK_BYTES, parquet_batches
from fedids_detect.sources.base import whole_lines
from fedids_detect.sources.tail.copies import without_copied_flows
from fedids_detect.sources.tail.folder_scan import Entry
from fedids_detect.sources.tail.positions import Position, Positions

_FIRST_BYTES = 1 << 16  # Enough to tell what a file is.
_PARQUET_ROWS = 1 << 14
_BEHIND_S = 5


class TruncatedError(Exception):
    """What was read before is no longer there."""


class OpenLog:
    """Whenever it gives batches, its position is the place just after them."""

    def __init__(self, path: Path, positions: Positions, complaint: SchemaCheck, *, is_saved: bool) -> None:
        self.path, self._positions, self._complaint = path, positions, complaint
        self.decoder = Decoder(complaint, rows_are_lines=True, origin=Origin.SAVED if is_saved else Origin.LIVE)
        self.grew_s = self._at_end_s = time.monotonic()
        self._is_saved = is_saved
        self._gathering = FlowBuffer()
        self._is_gathering = False
        self._rest = b""  # The beginning of a line.
        with ExitStack() as stack:
            # Taken first, so that a packed file which grows meanwhile does not count as read to its end.
            self.entry = Entry.of(path.stat())
            self._stream = stack.enter_context(compression.open_decompressed(path))
            if not compression.is_compressed(path):
                self.entry = Entry.of(os.fstat(self._stream.fileno()))
            self._is_parquet = self._stream.read(len(compression.PARQUET_MAGIC)) == compression.PARQUET_MAGIC
            self._stream.seek(0)
            found = self._parquet_position() if self._is_parquet else positions.find(self._stream, self.entry.inode)
            self.may_be_partial_copy = found is None
            self.position = found or Position(0, inode=self.entry.inode)
            self.decoder.resume(self.position.header)
            if self.position.header and not self.decoder.header:  # Its next lines would all be rejected.
                raise InputError(self.decoder.header_problem)
            self.close = stack.pop_all().close

    @property
    def can_grow(self) -> bool:
        return not (self._is_parquet or compression.is_compressed(self.path))

    @property
    def is_deleted(self) -> bool:
        return not os.fstat(self._stream.fileno()).st_nlink

    @property
    def was_behind(self) -> bool:
        """Whether lines may have been waiting when the file was last looked at, or have come since."""
        return self.entry.size > self.position.offset + len(self._rest) or time.monotonic() - self._at_end_s > _BEHIND_S

    def batches(self, *, to_the_end: bool) -> Iterator[list[Batch]]:
        """Up to the last whole line there is, or else `to_the_end` of a file that is over."""
        try:
            for batches in self._parquet_batches() if self._is_parquet else self._text_batches():
                self._gather(batches)
                if self._gathering.should_flush():
                    yield self._take()
        except (TruncatedError, InputError, *compression.DAMAGE_ERRORS):
            if self._is_gathering:
                yield self._take()
            raise
        if to_the_end:
            self._gather(self._last_batches())
            self.position.seen = self.entry.signature
        if to_the_end or (self._is_gathering and self._gathering.is_ready()):
            yield self._take()

    def _gather(self, batches: list[Batch]) -> None:
        self._gathering.add(batches)
        self._is_gathering = True

    def _take(self) -> list[Batch]:
        self._is_gathering = False
        return self._gathering.take()

    def _text_batches(self) -> Iterator[list[Batch]]:
        while arrived := self._arrived():
            lines, self._rest = whole_lines(self._rest + arrived)
            self.grew_s = time.monotonic()
            if not lines and not self.position.offset and b"\0" in self._rest:  # No text, so no line end will come.
                lines, self._rest = self._rest, b""
            if lines:
                yield self._advance(lines, list(self.decoder.feed(lines, starts_file=not self.position.offset)))
        self._at_end_s = time.monotonic()

    def _last_batches(self) -> list[Batch]:
        """A last line without its end. If that is no record yet, it is read again should the file grow."""
        line, self._rest = self._rest, b""
        batches = list(self.decoder.feed(line, starts_file=not self.position.offset)) if line else []
        return self._advance(line, batches) if any(len(batch.table) for batch in batches) else batches

    def _advance(self, lines: bytes, batches: list[Batch]) -> list[Batch]:
        self.position.advance(lines, self.decoder.header)
        return [without_copied_flows(batch, self.position, self._positions) for batch in batches]

    def _arrived(self) -> bytes:
        position = self.position
        # A spreadsheet's decimal mark is settled from its first block, which is then as long as in `fedids score`.
        is_sheet = self._is_saved and ".csv" in self.path.name.lower()
        size = BLOCK_BYTES if position.offset or is_sheet else _FIRST_BYTES
        if not self.can_grow:
            return self._stream.read(size)
        descriptor, known = self._stream.fileno(), position.tail + self._rest
        entry = Entry.of(os.fstat(descriptor))
        arrived = os.pread(descriptor, size, position.offset + len(self._rest))
        if os.pread(descriptor, len(known), position.offset - len(position.tail)) != known:
            raise TruncatedError
        self.entry = entry
        return arrived

    def _parquet_position(self) -> Position:
        """Its offset counts rows. The end of the file describes all the rest."""
        self._stream.seek(max(0, self._stream.seek(0, os.SEEK_END) - _FIRST_BYTES))
        head = compression.PARQUET_MAGIC + self._stream.read()
        position = self._positions.with_head(head) or Position(0, head)
        position.inode = self.entry.inode
        return position

    def _parquet_batches(self) -> Iterator[list[Batch]]:
        rows = 0
        for table in parquet_batches(self._stream):
            if reason := self._complaint(table.column_names):
                raise InputError(reason)
            for part in table.to_batches(_PARQUET_ROWS):
                if (rows := rows + len(part)) > self.position.offset:
                    self.position.offset = rows
                    yield [Batch("Parquet", pa.table(part))]

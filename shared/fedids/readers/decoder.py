"""Text in any known layout into batches. Files, pipes and brokers all come through here."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import pyarrow as pa

from fedids.errors import InputError
from fedids.flows.sensors import ZEEK, recognise
from fedids.limits import MAX_LINE_BYTES
from fedids.readers import binary
from fedids.readers.formats import zeek
from fedids.readers.formats.base import Batch, Layout, Origin, Rejected, SchemaCheck, count_lines, line_end
from fedids.readers.formats.csv import DelimitedLayout
from fedids.readers.formats.jsonl import JsonLayout
from fedids.readers.formats.zeek import ZeekLayout

NOT_UTF8 = "is not UTF-8 text; save it as CSV UTF-8 or as Parquet"
TOO_LONG = f"is longer than the limit of {MAX_LINE_BYTES:,} bytes"
_ABOVE_JSON = re.compile(rb'(#[^\n]*\n)*[^\n]*\n\s*\{ ?"')
_UNKNOWN = "it is in no known format"


class Decoder:
    """Remembers the last header from block to block. No line raises an error: a bad one is rejected."""

    def __init__(
        self,
        complaint: SchemaCheck = lambda columns: None,
        *,
        rows_are_lines: bool = False,
        origin: Origin = Origin.LIVE,
    ) -> None:
        """With `rows_are_lines`, a stray quote costs one line, where it could otherwise swallow the next ones.

        Numbers are taken as written, and the rows do not depend on where the blocks are cut. The exception is a file
        that `is_saved` whole, as by a spreadsheet: it may have decimal commas, and totals at its foot.
        """
        self._complaint, self._rows_are_lines = complaint, rows_are_lines
        self._origin = origin
        self._lines = 0  # Fed so far.
        self._zeek_path: str | None = None  # Of the header that is arriving.
        self._layout: Layout | None = None
        self.header_problem: str | None = None  # Why the last header that was looked for could not be used.

    @property
    def header(self) -> bytes:
        return self._layout.header if self._layout else b""

    def resume(self, header: bytes) -> None:
        if header != self.header:
            self._take_header(header)

    def feed(self, block: bytes, *, starts_file: bool = False) -> Iterator[Batch]:
        """`block` holds whole lines, and `opens` says that a file starts with it."""
        if (starts_file or not self._lines) and (reason := binary.describe_binary_file(block)):
            self.header_problem, self._layout = reason, None
            yield Batch("", pa.table({}), [Rejected(repr(block[:20]), reason.removeprefix("it "))])
            return
        block, rejected = self._readable(block.removeprefix(codecs.BOM_UTF8))
        uncounted, lines_before = block, self._lines
        rejected = [replace(line, number=line.number + lines_before) for line in rejected]
        self._lines += count_lines(block)
        is_at_header = False
        while block:
            if is_at_header:
                block = self._take_header(block[: line_end(block, 0)]) + block[line_end(block, 0) :]
            elif starts_file or self._layout is None:
                block = self._take_header(block)
            if self._layout is None:
                block, is_at_header = self._until_a_header(block, rejected), False
                continue
            # A header that could not be used is passed over, and rejected below as the line that it is.
            start = line_end(block, 0) if is_at_header and self.header_problem else 0
            cut = start + self._layout.next_header(block[start:] if start else block)
            above, uncounted = uncounted[: len(uncounted) - len(block)], block
            lines_before += count_lines(above.rstrip(b" \t"))
            for batch in self._parse(self._layout, block[:cut]):
                yield batch.after(lines_before)
            block, is_at_header = block[cut:], True
        if rejected:
            yield Batch("", pa.table({}), rejected)

    def _take_header(self, block: bytes) -> bytes:
        """The rest of the block. Without a usable header the last one holds, as in a log that was truncated."""
        directives = zeek.DIRECTIVES.match(block)
        self._zeek_path = (directives and zeek.path_in(directives[0])) or self._zeek_path
        rest = block[directives.end() :] if directives and b"#" in directives[0] else block.lstrip(b"\r\n")
        self.header_problem = None
        if not rest.strip():
            return b""
        try:
            found = ZeekLayout.at_start(rest) or JsonLayout.at_start(rest.lstrip(), self._complaint)
            found_or_table = found or DelimitedLayout.at_start(_before_a_log(rest), self._origin)
            if found_or_table is None:
                raise InputError(_UNKNOWN)
            layout, rows_start = found_or_table
            if not isinstance(layout, JsonLayout) and (reason := self._why_useless(layout)):
                raise InputError(reason)
        except InputError as error:
            self.header_problem = str(error)
            if rest.startswith(zeek.FIELDS):  # The rows that follow are certainly not in the last layout.
                self._layout = None
            return rest
        self._layout = layout
        return rest[rows_start:]

    def _why_useless(self, layout: ZeekLayout | DelimitedLayout) -> str | None:
        if isinstance(layout, ZeekLayout):
            path, self._zeek_path = self._zeek_path, None
            if recognise(layout.names) is ZEEK and not zeek.is_conn(path):
                return f"it is Zeek's {path!r:.60} log, and only its 'conn' log has each connection once"
        return self._complaint(layout.names)

    def _until_a_header(self, block: bytes, rejected: list[Rejected]) -> bytes:
        cut = min(block.find(b"\n" + mark) + 1 or len(block) for mark in (b"{", zeek.PATH, zeek.FIELDS))
        reason = (self.header_problem or _UNKNOWN).removeprefix("it ")
        lines = [line for line in block[:cut].decode().splitlines() if line.strip()[:1] not in ("", "#")]
        rejected += [Rejected(line, reason) for line in lines]
        return block[cut:]

    def _parse(self, layout: Layout, block: bytes) -> Iterator[Batch]:
        rejected: list[Rejected] = []
        if self._rows_are_lines and isinstance(layout, DelimitedLayout) and b'"' in block:
            block = _without(block, lambda line: "has a stray quote" * (line.count(b'"') % 2), rejected)
        try:
            yield from layout.parse(block) if block else ()
        except (InputError, pa.ArrowInvalid) as error:
            if not self._rows_are_lines:
                raise
            _without(block, lambda line, cause=str(error)[:200]: f"cannot be read: {cause}", rejected)  # type: ignore[misc]
        if rejected:
            yield Batch("", pa.table({}), rejected)

    def _readable(self, block: bytes) -> tuple[bytes, list[Rejected]]:
        rejected: list[Rejected] = []
        step = MAX_LINE_BYTES // 2
        may_be_long = any(block.find(b"\n", at, at + step) < 0 for at in range(0, len(block) - step, step))
        return (_without(block, _fault, rejected) if may_be_long or not _is_text(block) else block), rejected


def _before_a_log(block: bytes) -> bytes:
    """A comment or a torn line above a sensor's lines is no table's header."""
    return b"" if _ABOVE_JSON.match(block) else block[: zeek.next_directive(block)]


def _is_text(content: bytes) -> bool:
    try:
        return content.isascii() or bool(content.decode())
    except UnicodeDecodeError:
        return False


def _fault(line: bytes) -> str:
    return TOO_LONG if len(line) >= MAX_LINE_BYTES else "" if _is_text(line) else NOT_UTF8


def _without(block: bytes, fault: Callable[[bytes], str], rejected: list[Rejected]) -> bytes:
    """The block with its faulty lines left empty, so that the others keep their numbers."""
    kept = []
    for number, line in enumerate(block.splitlines(keepends=True), 1):
        if reason := fault(line):
            rejected.append(Rejected(line[:1000].decode(errors="backslashreplace").rstrip(), reason, number))
        kept.append(b"\r\n" if reason else line)
    return b"".join(kept)

"""Decoding text in any known format into batches. Files, pipes and brokers all come through here.

An input is a sequence of headers and rows. It may have many headers, because logs are rotated or concatenated, and a
writer may change its columns. The decoder keeps the layout of the last usable header, and goes through each block of
lines in these states:

    state            what it consumes                  next state
    ---------------  --------------------------------  -----------------------------------------------------------
    EXPECT_HEADER    titles and a header, if usable    ROWS if there is a layout, new or old; otherwise SKIP
    ROWS             rows, up to a line that may be    HEADER_LINE
                     another header
    HEADER_LINE      that one line, if usable          ROWS if it was; REFUSED_HEADER if the old layout still
                                                       holds; otherwise SKIP
    REFUSED_HEADER   as ROWS, but its first line is    HEADER_LINE
                     not tried as a header again
    SKIP             lines, which it rejects, up to    EXPECT_HEADER
                     JSON or a header of Zeek's

A block begins in EXPECT_HEADER if it starts a file or there is no layout yet, and otherwise in ROWS. So the state
itself is not carried from block to block, and the rows do not depend on where the blocks are cut.

After an unusable header the old layout holds, as it must for a log that was truncated and goes on without a header. The
exception is an unusable `#fields` line: the rows below it are certainly not in the old layout, which is dropped.
"""

import codecs
import re
from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto

import pyarrow as pa

from fedids.errors import InputError
from fedids.flows.sensors import ZEEK, recognise
from fedids.flows.sensors.zeek import log_path_problem
from fedids.readers.binary import describe_binary_file
from fedids.readers.formats import csv, jsonl, lines, zeek
from fedids.readers.formats.base import Batch, FoundHeader, Layout, Origin, Rejected, SchemaCheck

_UNKNOWN_FORMAT = "it is in no known format"
_LINE_ABOVE_JSON = re.compile(rb'(#[^\n]*\n)*[^\n]*\n\s*\{ ?"')
# Amid lines in no known format, only these are sure signs of a new beginning. Any line could be a CSV's header.
_SURE_BEGINNINGS = (b"{", zeek.PATH, zeek.FIELDS)
_SHOWN_BINARY_BYTES = 20
_MAX_CAUSE_CHARS = 200


class _State(Enum):
    """What the next line of a block is taken for. The module's docstring has the transitions."""

    EXPECT_HEADER = auto()
    ROWS = auto()
    HEADER_LINE = auto()
    REFUSED_HEADER = auto()
    SKIP = auto()


class _Cursor:
    """The part of a block that is still to be read."""

    def __init__(self, block: bytes, lines_above: int) -> None:
        self.rest = block
        self._lines_above = lines_above
        self._uncounted = b""  # Counted only when a line number is needed, which spares counting a block's last rows.

    def consume(self, size: int) -> bytes:
        consumed = self.rest[:size]
        self.rest = self.rest[size:]
        self._uncounted += consumed
        return consumed

    def lines_above(self) -> int:
        """How many lines of the whole input are above `rest`."""
        self._lines_above += lines.count_lines(self._uncounted.rstrip(b" \t"))  # Indentation is no line of its own.
        self._uncounted = b""
        return self._lines_above


class Decoder:
    """Turns one input's blocks of lines into batches.

    Args:
        check_schema: Refuses the headers, and the lines of JSON, whose columns are of no use.
        rows_are_lines: For a live input, in which no line may raise an error or spoil another. A quoted cell then
            cannot span lines, so a stray quote costs one line where it could swallow the next ones.
        origin: Where a CSV comes from. Only for `Origin.SAVED` may the rows depend on where the blocks are cut.

    Attributes:
        header_problem: Why the last header that was looked for could not be used, or None if it could.
    """

    def __init__(
        self,
        check_schema: SchemaCheck = lambda columns: None,
        *,
        rows_are_lines: bool = False,
        origin: Origin = Origin.LIVE,
    ) -> None:
        self._check_schema = check_schema
        self._rows_are_lines = rows_are_lines
        self._origin = origin
        self._lines_fed = 0
        self._layout: Layout | None = None
        self._zeek_path: str | None = None  # From a `#path` line whose `#fields` line is still to come.
        self.header_problem: str | None = None

    @property
    def header(self) -> bytes:
        """The header in force, for `resume`. It is empty while there is none."""
        return self._layout.header if self._layout else b""

    def resume(self, header: bytes) -> None:
        """Go on in the middle of an input, under the header that an earlier decoder had there."""
        if header != self.header:
            self._read_header(header)

    def feed(self, block: bytes, *, starts_file: bool = False) -> Iterator[Batch]:
        """Decode the input's next block. Lines are numbered from the beginning of the first block.

        Args:
            block: Whole lines.
            starts_file: Whether a new file begins with the block, so that a header is expected.

        Raises:
            InputError: The rows as a whole cannot be read. It is never raised with `rows_are_lines`.
        """
        is_beginning = starts_file or self._lines_fed == 0
        problem = describe_binary_file(block) if is_beginning else None
        if problem:
            self.header_problem = problem
            self._layout = None
            yield Batch.only_rejected([Rejected.for_problem(repr(block[:_SHOWN_BINARY_BYTES]), problem)])
            return

        text, unreadable = lines.blank_unreadable_lines(block.removeprefix(codecs.BOM_UTF8))
        rejected = [replace(line, number=line.number + self._lines_fed) for line in unreadable]
        cursor = _Cursor(text, self._lines_fed)
        self._lines_fed += lines.count_lines(text)

        state = _State.EXPECT_HEADER if starts_file or self._layout is None else _State.ROWS
        while cursor.rest:
            match state:
                case _State.EXPECT_HEADER:
                    state = self._expect_header(cursor)
                case _State.HEADER_LINE:
                    state = self._try_header_line(cursor)
                case _State.ROWS:
                    yield from self._read_rows(cursor, search_from=0)
                    state = _State.HEADER_LINE
                case _State.REFUSED_HEADER:
                    yield from self._read_rows(cursor, search_from=lines.line_end(cursor.rest))
                    state = _State.HEADER_LINE
                case _State.SKIP:
                    rejected += self._skip_lines(cursor)
                    state = _State.EXPECT_HEADER
        if rejected:
            yield Batch.only_rejected(rejected)

    def _expect_header(self, cursor: _Cursor) -> _State:
        cursor.consume(self._read_header(cursor.rest))
        return _State.SKIP if self._layout is None else _State.ROWS

    def _try_header_line(self, cursor: _Cursor) -> _State:
        line = cursor.rest[: lines.line_end(cursor.rest)]
        cursor.consume(self._read_header(line))
        if self._layout is None:
            return _State.SKIP
        return _State.REFUSED_HEADER if self.header_problem else _State.ROWS

    def _read_rows(self, cursor: _Cursor, search_from: int) -> Iterator[Batch]:
        """Parse up to the first possible header at or after the offset `search_from`."""
        assert self._layout is not None  # The states that read rows are entered only with one.
        size = search_from + self._layout.next_header(cursor.rest[search_from:])
        if size == 0:
            return
        lines_above = cursor.lines_above()
        for batch in self._parse(self._layout, cursor.consume(size)):
            yield batch.shift_lines(lines_above)

    def _skip_lines(self, cursor: _Cursor) -> list[Rejected]:
        """At least one line is consumed, so the decoder cannot go round in a circle."""
        offsets = [cursor.rest.find(b"\n" + beginning) for beginning in _SURE_BEGINNINGS]
        size = min((offset + 1 for offset in offsets if offset >= 0), default=len(cursor.rest))
        skipped = cursor.consume(size).decode().splitlines()
        problem = self.header_problem or _UNKNOWN_FORMAT
        return [Rejected.for_problem(line, problem) for line in skipped if not lines.is_blank_or_comment(line)]

    def _read_header(self, text: bytes) -> int:
        """Adopt the header at the top of the text, or set `header_problem`. Returns how many bytes are done with."""
        self.header_problem = None
        directives = zeek.preamble(text)
        self._zeek_path = zeek.log_path(directives) or self._zeek_path
        rest = text.removeprefix(directives) if directives else text.lstrip(b"\r\n")
        if not rest.strip():  # The header is still to come.
            return len(text)

        preamble_size = len(text) - len(rest)
        try:
            self._layout, rows_start = self._find_usable_header(rest)
        except InputError as error:
            self.header_problem = str(error)
            if rest.startswith(zeek.FIELDS):
                self._layout = None
            return preamble_size
        return preamble_size + rows_start

    def _find_usable_header(self, text: bytes) -> FoundHeader:
        """Raises InputError if there is none."""
        found = (
            zeek.find_header(text)
            or jsonl.find_header(text, self._check_schema)
            or csv.find_header(_possible_csv(text), self._origin)
        )
        if found is None:
            raise InputError(_UNKNOWN_FORMAT)
        if problem := self._layout_problem(found.layout):
            raise InputError(problem)
        return found

    def _layout_problem(self, layout: Layout) -> str | None:
        if isinstance(layout, zeek.ZeekLayout):
            path_problem = log_path_problem(self._zeek_path) if recognise(layout.names) is ZEEK else None
            self._zeek_path = None
            return path_problem or self._check_schema(layout.names)
        if isinstance(layout, csv.DelimitedLayout):
            return self._check_schema(layout.names)
        return None  # A format without names in its header, such as JSON, checks each line itself.

    def _parse(self, layout: Layout, rows: bytes) -> Iterator[Batch]:
        if not self._rows_are_lines:
            yield from layout.parse(rows)
            return
        rejected: list[Rejected] = []
        if isinstance(layout, csv.DelimitedLayout):
            rows, rejected = lines.blank_stray_quotes(rows)
        try:
            yield from layout.parse(rows)
        except (InputError, pa.ArrowInvalid) as error:
            rejected += lines.reject_all_lines(rows, f"cannot be read: {str(error)[:_MAX_CAUSE_CHARS]}")
        if rejected:
            yield Batch.only_rejected(rejected)


def _possible_csv(text: bytes) -> bytes:
    """The top of the text that could be a CSV. A comment or a torn line above a sensor's lines is no CSV's header."""
    if _LINE_ABOVE_JSON.match(text):
        return b""
    return text[: zeek.next_directive(text)]

"""Zeek's tab-separated logs, whose header is a run of directives such as `#path` and `#fields`."""

import re
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from fedids.readers.formats.base import Batch, FoundHeader
from fedids.readers.formats.fields import split_fields
from fedids.readers.formats.header import column_names
from fedids.readers.formats.lines import is_blank_or_comment, line_end

FORMAT = "Zeek log"
FIELDS = b"#fields\t"
PATH = b"#path\t"

# What may stand above `#fields`, with the `#close` of a log before it.
_PREAMBLE = re.compile(
    rb"(?:\s*#(?:separator|set_separator|empty_field|unset_field|path|open|close|## BTest)\b[^\n]*\n?)*\s*"
)
LABEL_SEPARATOR = "   "  # IoT-23 appends its labels with three spaces where a tab belongs.


class ZeekLayout:
    """The columns of one `#fields` line.

    Attributes:
        header: That line.
        names: The normalised column names.
    """

    def __init__(self, header: bytes) -> None:
        self.header = header
        _, *self._fields = header.decode().rstrip("\r\n").split("\t")
        self._names_in_last_field = self._fields[-1].split(LABEL_SEPARATOR)
        self.names = column_names([*self._fields[:-1], *self._names_in_last_field])

    def next_header(self, block: bytes) -> int:
        """See `Layout`."""
        return next_directive(block)

    def parse(self, block: bytes) -> Iterator[Batch]:
        """See `Layout`."""
        batch = split_fields(block, self._fields, "\t", quoted=False, is_ignorable=is_blank_or_comment)
        columns = batch.table.columns
        count = len(self._names_in_last_field)
        if count > 1:
            pieces = pc.split_pattern(pc.fill_null(columns[-1], ""), LABEL_SEPARATOR, max_splits=count - 1)
            is_complete = pc.list_value_length(pieces).to_numpy() == count
            batch = batch.reject_rows(~is_complete, "lacks its labels", "\t")
            pieces = pieces.filter(is_complete)
            columns = batch.table.columns[:-1] + [pc.list_element(pieces, position) for position in range(count)]
        yield replace(batch, format=FORMAT, table=pa.table(columns, names=self.names))


def find_header(block: bytes) -> FoundHeader | None:
    """The layout of a block that begins with `#fields`, or None for any other."""
    if not block.startswith(FIELDS):
        return None
    rows_start = line_end(block)
    return FoundHeader(ZeekLayout(block[:rows_start]), rows_start)


def preamble(block: bytes) -> bytes:
    """The directives that the block begins with, up to `#fields`. It is empty if there are none."""
    match = _PREAMBLE.match(block)
    return match.group() if match and b"#" in match.group() else b""


def log_path(directives: bytes) -> str | None:
    """Which of Zeek's logs follows these directives, such as `conn` or `dns`, if they say."""
    _, found, after = directives.rpartition(PATH)
    return after[: line_end(after)].decode().strip() if found else None


def next_directive(block: bytes) -> int:
    """The offset of the first `#path` or `#fields` line, or the block's length."""
    offset = block.find(b"#")  # Seeking one byte is several times faster than seeking a word.
    while offset >= 0:
        starts_line = offset == 0 or block[offset - 1] == ord("\n")
        if starts_line and block.startswith((FIELDS, PATH), offset):
            return offset
        offset = block.find(b"#", offset + 1)
    return len(block)

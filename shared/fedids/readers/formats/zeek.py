"""Zeek's tab-separated logs."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from fedids.readers.formats.base import Batch, line_end, split_fields
from fedids.readers.formats.header import column_names

FORMAT = "Zeek log"
DIRECTIVES = re.compile(
    rb"(?:\s*#(?:separator|set_separator|empty_field|unset_field|path|open|close|## BTest)\b[^\n]*\n?)*\s*"
)
FIELDS = b"#fields\t"
PATH = b"#path\t"
# Zeek numbers the path where two filters write one log, and a filter may split the log by the connections' direction.
_CONN = re.compile(r"conn(-\d+|[-_](local|remote|internal|external|inbound|outbound))*")
_JOINT = "   "  # IoT-23 appends its labels with three spaces where a tab belongs.


class ZeekLayout:
    def __init__(self, header: bytes) -> None:
        self.header = header
        self._fields = header.decode().rstrip("\r\n").split("\t")[1:]
        self.names = column_names([*self._fields[:-1], *self._fields[-1].split(_JOINT)])

    @classmethod
    def at_start(cls, block: bytes) -> tuple[Self, int] | None:
        """The layout, and where its rows begin."""
        if not block.startswith(FIELDS):
            return None
        return cls(block[: line_end(block, 0)]), line_end(block, 0)

    def next_header(self, block: bytes) -> int:
        return next_directive(block)

    def parse(self, block: bytes) -> Iterator[Batch]:
        batch = split_fields(block, self._fields, "\t", quoted=False, harmless=_is_no_record)
        columns = batch.table.columns
        if (parts := len(self.names) - len(self._fields) + 1) > 1:
            pieces = pc.split_pattern(pc.fill_null(columns[-1], ""), _JOINT, max_splits=parts - 1)
            is_whole = pc.list_value_length(pieces).to_numpy() == parts
            batch = batch.rejecting(~is_whole, "lacks its labels", "\t")
            labels = [pc.list_element(pieces.filter(is_whole), part) for part in range(parts)]
            columns = batch.table.columns[:-1] + labels
        yield replace(batch, format=FORMAT, table=pa.table(columns, names=self.names))


def next_directive(block: bytes) -> int:
    """Where the next line begins that names a log or its fields, or the block's length."""
    at = -1
    while (at := block.find(b"#", at + 1)) >= 0:  # Seeking one byte is several times faster than seeking a word.
        if block.startswith((FIELDS, PATH), at) and (at == 0 or block[at - 1] == ord("\n")):
            return at
    return len(block)


def path_in(directives: bytes) -> str | None:
    """Which of Zeek's logs follows, such as `conn` or `dns`, if these lines say."""
    _, found, rest = directives.rpartition(PATH)
    return rest.partition(b"\n")[0].decode().strip() if found else None


def is_conn(path: object) -> bool:
    """Logs such as conn_long have the same columns, but repeat the connections of conn."""
    return path in (None, "conn") or bool(_CONN.fullmatch(str(path)))


def _is_no_record(line: str) -> bool:
    return line.strip()[:1] in ("", "#")

"""Zeek's tab-separated logs."""

import re
from collections.abc import Iterator
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from fedids.readers.header import column_names
from fedids.readers.lines import Batch, Rejected, line_end, split_fields

FORMAT = "Zeek log"
DIRECTIVES = re.compile(rb"(?:\s*#(?:separator|set_separator|empty_field|unset_field|path|open|close)\b[^\n]*\n?)*\s*")
_FIELDS = b"#fields\t"
_JOINT = "   "  # IoT-23 appends its labels with three spaces where a tab belongs.


class ZeekLayout:
    def __init__(self, header: bytes) -> None:
        self.header = header
        self._fields = header.decode().rstrip("\r\n").split("\t")[1:]
        self.names = column_names([*self._fields[:-1], *self._fields[-1].split(_JOINT)])

    @classmethod
    def at_start(cls, block: bytes) -> tuple[Self, int] | None:
        """The layout, and where its rows begin."""
        if not block.startswith(_FIELDS):
            return None
        return cls(block[: line_end(block, 0)]), line_end(block, 0)

    def next_header(self, block: bytes) -> int:
        at = -1
        while (at := block.find(b"#", at + 1)) >= 0:  # Seeking one byte is several times faster than seeking a word.
            if block.startswith(_FIELDS, at) and (at == 0 or block[at - 1] == ord("\n")):
                return at
        return len(block)

    def parse(self, block: bytes) -> Iterator[Batch]:
        table, rejected = split_fields(block, self._fields, "\t", quoted=False, harmless=_is_no_record)
        if (parts := len(self.names) - len(self._fields) + 1) == 1:
            yield Batch(FORMAT, table.rename_columns(self.names), rejected)
            return
        pieces = pc.split_pattern(pc.fill_null(table.columns[-1], ""), _JOINT, max_splits=parts - 1)
        is_whole = pc.equal(pc.list_value_length(pieces), parts)
        for row in table.filter(pc.invert(is_whole)).to_pylist():
            rejected.append(Rejected("\t".join(cell or "-" for cell in row.values()), "lacks its labels"))
        labels = [pc.list_element(pieces.filter(is_whole), part) for part in range(parts)]
        yield Batch(FORMAT, pa.table(table.filter(is_whole).columns[:-1] + labels, names=self.names), rejected)


def _is_no_record(line: str) -> bool:
    return line.strip()[:1] in ("", "#")

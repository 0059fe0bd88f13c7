"""CSV as people save it: any usual separator, titles above the header, empty rows, decimal commas."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import Self

import pyarrow.compute as pc

from fedids.cells import as_number, plain
from fedids.errors import InputError
from fedids.readers.header import column_names
from fedids.readers.lines import Batch, line_end, split_fields
from fedids.readers.notation import Notation
from fedids.sensor_columns import ARGUS, NFDUMP, recognise

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_SAMPLE_ROWS = 200
_SAMPLE_BYTES = 1 << 20
_NFDUMP_FOOTER = r"Summary|flows,bytes,packets,.*|(\d+,){5}\d+|No match\w+ flows"


@dataclass(frozen=True)
class _Start:
    """The top of a file, as one separator splits it."""

    separator: str
    header: list[str]
    lines_before_rows: int
    fit: tuple[bool, float, int]  # Greater is likelier.


class DelimitedLayout:
    def __init__(self, header: bytes, separator: str, written: list[str]) -> None:
        if all(as_number(plain(name)) is not None for name in written):
            raise InputError("its first row holds numbers, not the columns' names")
        self.header, self.names, self._separator = header, column_names(written), separator
        self._sensor = sensor = recognise(self.names)
        self._format = sensor.name if sensor in (ARGUS, NFDUMP) else f"CSV with {_SEPARATORS[separator]}"
        self._harmless = re.compile(rf'[\s"{separator}\x1a]*' + f"|{_NFDUMP_FOOTER}" * (sensor is NFDUMP))
        self._written = {name.strip() for name in written}
        self._marks = [name.encode() for name in sorted(self._written, key=lambda name: (-len(name), name))[:2] if name]
        self._notation, self._judged_rows = Notation(), 0

    @classmethod
    def at_start(cls, block: bytes) -> tuple[Self, int] | None:
        """The layout, and where its rows begin."""
        lines = _first_lines(block)
        text = [line.decode() for line in lines]
        if not (starts := [start for separator in _SEPARATORS if (start := _start(text, separator))]):
            return None
        start = max(starts, key=lambda start: start.fit)
        top = lines[: start.lines_before_rows]
        return cls(top[-1], start.separator, start.header), sum(map(len, top))

    def next_header(self, block: bytes) -> int:
        """Where files were joined, or a writer changed its columns, a line holds over half of the same names."""
        for mark in self._marks:
            end = 0
            while (at := block.find(mark, end)) >= 0:
                start, end = block.rfind(b"\n", 0, at) + 1, line_end(block, at)
                cells = {cell.strip().strip('"') for cell in block[start:end].decode().split(self._separator)}
                if 2 * len((cells & self._written) - {""}) > len(self.names):
                    return start
                if block.count(mark, end, end + 10_000) > 2:  # The name is also a common value, so it is no sign.
                    break
        return len(block)

    def parse(self, block: bytes) -> Iterator[Batch]:
        table, rejected = split_fields(
            block, self.names, self._separator, quoted=True, harmless=lambda line: bool(self._harmless.fullmatch(line))
        )
        if all(column.null_count for column in table.columns):
            table = table.filter(reduce(pc.or_, map(pc.is_valid, table.columns)))
        if self._sensor is ARGUS:  # Its records of its own state are no flows.
            table = table.filter(pc.fill_null(pc.not_equal(pc.ascii_trim_whitespace(table["proto"]), "man"), True))
        if self._judged_rows < _SAMPLE_ROWS and not self._notation.marked:  # Live, the first rows come one by one.
            self._judged_rows += len(table)
            sample = [column.to_pylist() for column in table.slice(0, _SAMPLE_ROWS).columns]
            self._notation = Notation.of(dict(zip(self.names, sample, strict=True)))
        yield Batch(self._format, self._notation.standardise(table), rejected)


def _first_lines(block: bytes) -> list[bytes]:
    return block[: line_end(block, _SAMPLE_BYTES)].splitlines(keepends=True)[: 10 * _SAMPLE_ROWS]


def _start(lines: list[str], separator: str) -> _Start | None:
    reader = csv.reader(lines, delimiter=separator)
    try:
        rows = [(row, reader.line_num) for row in islice((row for row in reader if "".join(row).strip()), _SAMPLE_ROWS)]
    except csv.Error:
        return None
    if not rows:
        return None
    widths = Counter(len(row) for row, _ in rows)
    width = max(widths, key=lambda width: (widths[width] * min(width, 4), width))
    filled = [sum(bool(cell.strip()) for cell in row) if len(row) == width else 0 for row, _ in rows]
    # A spreadsheet pads a title to the table's width, but leaves most of its cells empty.
    top = next(position for position, cells in enumerate(filled) if 2 * cells > max(filled))
    named = not any(cell.strip().lstrip("-").replace(",", "").replace(".", "").isdigit() for cell in rows[top][0])
    return _Start(separator, *rows[top], (width > 1 and named, round(widths[width] / len(rows)), width))

"""CSV as people save it: any usual separator, titles above the header, empty rows, decimal commas."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedids.errors import InputError
from fedids.flows.sensors import ARGUS, NFDUMP, describe_unusable_output, recognise
from fedids.parsing.cells import as_number, categories, normalise_text
from fedids.readers.formats import totals
from fedids.readers.formats.base import UNSET, Batch, Origin, line_end, split_fields
from fedids.readers.formats.header import column_names
from fedids.readers.formats.number_format import NumberFormat
from fedids.types import Array

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_SAMPLE_ROWS = 200
_SAMPLE_BYTES = 1 << 20
_NFDUMP_FOOTER = r"Summary|flows,bytes,packets,.*|(\d+,){5}\d+|No match\w+ flows"
_NOT_IP = ("man", "evt", "arp", "rarp", "2054", "32821")  # With -nn, ra prints the last two by their numbers.
_MAC_ADDRESS = r"^\s*([[:xdigit:]]{1,2}:){5}[[:xdigit:]]{1,2}\s*$"


@dataclass(frozen=True)
class _Start:
    """The top of a file, as one separator splits it."""

    separator: str
    header: list[str]
    lines_before_rows: int
    fit: tuple[bool, float, int]  # Greater is likelier.


class DelimitedLayout:
    def __init__(self, header: bytes, separator: str, written: list[str], origin: Origin) -> None:
        if all(as_number(normalise_text(name)) is not None for name in written):
            raise InputError("its first row holds numbers, not the columns' names")
        self.header, self.names, self._separator = header, column_names(written), separator
        self._sensor = sensor = recognise(self.names)
        is_log = sensor in (ARGUS, NFDUMP)
        self._format = sensor.name if sensor and is_log else f"CSV with {_SEPARATORS[separator]}"
        self._origin = Origin.LIVE if is_log else origin
        self._harmless = re.compile(rf'[\s"{separator}\x1a]*' + f"|{_NFDUMP_FOOTER}" * (sensor is NFDUMP))
        self._written = {name.strip() for name in written}
        self._marks = [name.encode() for name in sorted(self._written, key=lambda name: (-len(name), name))[:2] if name]
        self._notation = NumberFormat(separator)

    @classmethod
    def at_start(cls, block: bytes, origin: Origin) -> tuple[Self, int] | None:
        """The layout, and where its rows begin."""
        lines = _first_lines(block)
        text = [line.decode() for line in lines]
        if text and (reason := describe_unusable_output(text[0])):
            raise InputError(reason)
        if not (starts := [start for separator in _SEPARATORS if (start := _start(text, separator))]):
            return None
        start = max(starts, key=lambda start: start.fit)
        top = lines[: start.lines_before_rows]
        return cls(top[-1], start.separator, start.header, origin), sum(map(len, top))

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
        batch = split_fields(
            block,
            self.names,
            self._separator,
            quoted=True,
            harmless=lambda line: bool(self._harmless.fullmatch(line)),
            unset=[""] if self._origin == Origin.TYPED else UNSET,
        )
        batch = replace(batch, format=self._format)
        if self._sensor is ARGUS:
            batch = batch.passing_over(_is_not_ip(batch.table))
        elif self._origin == Origin.SAVED:
            batch = replace(batch, table=self._notation.standardise(batch.table))
            batch = batch.passing_over(totals.totals_in_sheet(batch.table))
        elif self._origin == Origin.LIVE:
            batch = batch.rejecting(totals.totals_anywhere(batch.table), "is a total, not a record", self._separator)
        yield batch


def _is_not_ip(table: pa.Table) -> Array:
    """Argus also writes records of its own state, and of traffic without IP, such as ARP and spanning tree."""
    has_mac = pc.match_substring_regex(table["srcaddr"], _MAC_ADDRESS)
    return np.asarray(categories(table["proto"]).isin(_NOT_IP) | pc.fill_null(has_mac, False).to_numpy())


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

"""CSV as people save it: any usual separator, titles above the header, empty rows, decimal commas."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from fedids.cells import as_number, plain
from fedids.errors import InputError
from fedids.limits import MAX_LINE_BYTES
from fedids.readers.header import column_names
from fedids.readers.lines import text_batches
from fedids.readers.notation import Notation

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class _Start:
    """The top of a file, as one separator splits it."""

    separator: str
    header: list[str]
    lines_before_rows: int
    rows: list[list[str]]
    fit: tuple[bool, float, int]  # Greater is likelier.


def batches(stream: IO[bytes], head: bytes) -> Iterator[pa.Table]:
    lines = head.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
    if len(head) == MAX_LINE_BYTES:
        lines.pop()
        if not lines:
            raise InputError(f"a line is longer than the limit of {MAX_LINE_BYTES:,} bytes")
    text = [line.decode() for line in lines[: 10 * _SAMPLE_ROWS]]
    starts = [start for separator in _SEPARATORS if (start := _start(text, separator))]
    if not starts or text[0].lstrip().startswith("{"):
        raise InputError("it is not CSV, Parquet or a Zeek log with tabs")
    start = max(starts, key=lambda start: start.fit)
    if all(as_number(plain(name)) is not None for name in start.header):
        raise InputError("its first row holds numbers, not the columns' names")
    names = column_names(start.header)
    notation = Notation.of(start.rows, names)
    skipped = sum(map(len, lines[: start.lines_before_rows]))
    stream.seek(skipped + (len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0))
    about = {"format": f"CSV with {_SEPARATORS[start.separator]}"}
    blank = re.compile(rf'[\s"{start.separator}\x1a]*')
    for table in text_batches(
        stream, names, start.separator, quoted=True, harmless=lambda line: bool(blank.fullmatch(line))
    ):
        yield notation.standardise(_records_only(table, start.header)).replace_schema_metadata(
            about | (table.schema.metadata or {})
        )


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
    body = [row for row, _ in rows[top + 1 :] if len(row) == width]
    named = not any(cell.strip().lstrip("-").replace(",", "").replace(".", "").isdigit() for cell in rows[top][0])
    return _Start(separator, *rows[top], body, (width > 1 and named, round(widths[width] / len(rows)), width))


def _records_only(table: pa.Table, header: list[str]) -> pa.Table:
    """Drop empty rows, and the header again where files were joined."""
    if all(column.null_count for column in table.columns):
        table = table.filter(reduce(pc.or_, map(pc.is_valid, table.columns)))
    if pc.any(pc.equal(table.column(len(header) - 1), header[-1])).as_py() and len(header) > 1:
        same = [pc.equal(column, name) for column, name in zip(table.columns[-2:], header[-2:], strict=True)]
        table = table.filter(pc.invert(pc.fill_null(pc.and_(*same), False)))
    return table

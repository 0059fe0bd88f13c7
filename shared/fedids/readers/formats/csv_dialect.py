"""Working out a CSV's separator, and which of its first rows is the header."""

import csv
from collections import Counter
from itertools import islice
from typing import NamedTuple

SEPARATOR_NAMES = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
SAMPLE_ROWS = 200

_MAX_REWARDED_WIDTH = 4


class Fit(NamedTuple):
    """How well a separator fits the sample. Fits are compared field by field, and the greater is likelier."""

    has_named_columns: bool
    is_mostly_one_width: bool
    width: int


class Dialect(NamedTuple):
    """The top of a file, as one separator splits it.

    Attributes:
        separator: The character between cells.
        header: The header's cells, as they were written.
        header_end: The number of the header's last line, counted from 1. The lines above the header are titles.
        fit: How likely it is that this is the file's separator.
    """

    separator: str
    header: list[str]
    header_end: int
    fit: Fit


class _Row(NamedTuple):
    cells: list[str]
    last_line: int


def detect_dialect(lines: list[str]) -> Dialect | None:
    """The likeliest dialect of a file that begins with these lines, or None if they hold no row."""
    dialects = [_try_separator(lines, separator) for separator in SEPARATOR_NAMES]
    return max(filter(None, dialects), key=lambda dialect: dialect.fit, default=None)


def _try_separator(lines: list[str], separator: str) -> Dialect | None:
    reader = csv.reader(lines, delimiter=separator)
    non_empty = (_Row(cells, reader.line_num) for cells in reader if "".join(cells).strip())
    try:
        rows = list(islice(non_empty, SAMPLE_ROWS))
    except csv.Error:
        return None
    if not rows:
        return None

    # The table's width is the most common one. Wide rows count more, so that a few outweigh several titles.
    rows_by_width = Counter(len(row.cells) for row in rows)
    width = max(rows_by_width, key=lambda width: (rows_by_width[width] * min(width, _MAX_REWARDED_WIDTH), width))
    header = _find_header_row([row for row in rows if len(row.cells) == width])
    fit = Fit(
        has_named_columns=width > 1 and not any(map(_looks_numeric, header.cells)),
        is_mostly_one_width=rows_by_width[width] > len(rows) / 2,
        width=width,
    )
    return Dialect(separator, header.cells, header.last_line, fit)


def _find_header_row(rows: list[_Row]) -> _Row:
    """The first row that is mostly filled. A spreadsheet pads a title to the table's width, but with empty cells."""
    filled_counts = [sum(bool(cell.strip()) for cell in row.cells) for row in rows]
    half_filled = max(filled_counts) / 2
    return next(row for row, filled in zip(rows, filled_counts, strict=True) if filled > half_filled)


def _looks_numeric(cell: str) -> bool:
    return cell.strip().lstrip("-").replace(",", "").replace(".", "").isdigit()

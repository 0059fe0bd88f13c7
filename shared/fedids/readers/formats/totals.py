"""The rows that a spreadsheet adds to its records: totals, averages and a footnote."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedids.parsing import cells
from fedids.types import Array

_TOTAL = r"(?i)^\s*((\S+ ){0,3}(sub-?)?totals?( \S+){0,2}|sum|summe|gesamt\w*|somme|suma|soma|totale|totaal)\s*:?\s*$"
_STATISTIC = r"(?i)^\s*(average|avg\.?|mean|median|count|min(imum)?|max(imum)?|std\.? ?(dev)?|summary|all)\s*:?\s*$"
_PROSE = r"[^\W\d]{3}\S* +\S"
_FOOT_ROWS = 10
_ROWS_FOR_A_SUM = 5

_Row = list[str | None]


def totals_anywhere(table: pa.Table) -> Array:
    """Rows that begin with a word such as Total, go on with numbers, and have gaps. Each row is judged alone."""
    is_total = np.zeros(len(table), bool)
    if table.num_columns < 2 or not any(column.null_count for column in table.columns):
        return is_total
    first = pc.coalesce(*table.columns) if table.columns[0].null_count else table.columns[0]
    suspects = pc.indices_nonzero(pc.match_substring_regex(first, _TOTAL).combine_chunks())
    for at, row in zip(suspects.to_pylist(), _rows(table.take(suspects)), strict=True):
        is_total[at] = None in row and len(_words(row)) == 1
    return is_total


def totals_in_sheet(table: pa.Table) -> Array:
    """As `totals_anywhere`, and the rows at the foot that are unlike those above."""
    is_total = totals_anywhere(table)
    if is_total.any():
        is_total[is_total] = [not _is_category(row, table.filter(~is_total)) for row in _rows(table.filter(is_total))]
    foot = _rows(table.slice(max(1, len(table) - _FOOT_ROWS)))
    for at, row in zip(range(len(table) - 1, 0, -1), reversed(foot), strict=False):
        above = table.slice(0, at)
        if not (is_total[at] or _is_named_summary(row, above) or _is_footnote(row, above) or _is_sum(row, above)):
            break
        is_total[at] = True
    return is_total


def _rows(table: pa.Table) -> list[_Row]:
    return [list(row) for row in zip(*(column.to_pylist() for column in table.columns), strict=True)]


def _words(row: _Row) -> dict[int, str]:
    """The cells that are neither numbers nor gaps, by their position."""
    return {
        at: cell
        for at, cell in enumerate(row)
        if cell and re.search(r"[^\W\d]", cell) and cells.as_number(cells.normalise_text(cell)) is None
    }


def _is_category(row: _Row, others: pa.Table) -> bool:
    """Whether the row's words are values of their columns, as where a meter's phase is L1, L2, L3 or total."""
    return all(pc.index(others.columns[at], word).as_py() >= 0 for at, word in _words(row).items())


def _is_named_summary(row: _Row, above: pa.Table) -> bool:
    words = list(_words(row).values())
    is_named = len(words) == 1 and bool(re.match(_TOTAL, words[0]) or re.match(_STATISTIC, words[0]))
    return is_named and not _is_category(row, above)


def _is_footnote(row: _Row, above: pa.Table) -> bool:
    is_lone_text = len(row) > 2 and row.count(None) == len(row) - 1 and bool(re.search(_PROSE, row[0] or ""))
    return is_lone_text and not _is_category(row, above)


def _is_sum(row: _Row, above: pa.Table) -> bool:
    """Whether the row has several numbers, and each is the sum of those above it. That holds in any language."""
    numbers = {
        at: number for at, cell in enumerate(row) if cell and (number := cells.as_number(cells.normalise_text(cell)))
    }
    if len(numbers) < 2 or len(above) < _ROWS_FOR_A_SUM:
        return False
    for at, number in numbers.items():
        values = np.nan_to_num(cells.numbers_and_text(above.columns[at]).values, posinf=0, neginf=0)
        if np.count_nonzero(values) < 2 or not np.isclose(values.sum(), number, rtol=1e-3):
            return False
    return True

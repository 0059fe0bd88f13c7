"""Finding the rows that a spreadsheet adds to its records: totals, averages and a footnote."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedids.parsing import cells
from fedids.types import BoolArray

_TOTAL = r"(?i)^\s*((\S+ ){0,3}(sub-?)?totals?( \S+){0,2}|sum|summe|gesamt\w*|somme|suma|soma|totale|totaal)\s*:?\s*$"
_STATISTIC = r"(?i)^\s*(average|avg\.?|mean|median|count|min(imum)?|max(imum)?|std\.? ?(dev)?|summary|all)\s*:?\s*$"
_LETTER = r"[^\W\d]"
_SEVERAL_WORDS = rf"{_LETTER}{{3}}\S* +\S"
_MAX_FOOT_ROWS = 10
_MIN_FOOTNOTE_COLUMNS = 3  # In a narrower table, one filled cell is nothing unusual.
# Fewer than these could add up by coincidence.
_MIN_SUMMED_ROWS = 5
_MIN_SUMMED_COLUMNS = 2
_MIN_SUMMANDS = 2
_SUM_TOLERANCE = 1e-3  # A spreadsheet saves its numbers as rounded as it shows them.

_Row = list[str | None]


def totals_anywhere(table: pa.Table) -> BoolArray:
    """Which rows begin with a word such as Total, go on with numbers, and have empty cells.

    Each row is looked at alone, so a stream gives the same result however it is cut.

    Args:
        table: Text cells, with null for empty ones.

    Returns:
        A mask of shape (rows,).
    """
    is_total = np.zeros(len(table), bool)
    if table.num_columns < 2 or not any(column.null_count for column in table.columns):
        return is_total
    first_cells = pc.coalesce(*table.columns) if table.columns[0].null_count else table.columns[0]
    candidates = pc.indices_nonzero(pc.match_substring_regex(first_cells, _TOTAL).combine_chunks())
    for position, row in zip(candidates.to_pylist(), _to_rows(table.take(candidates)), strict=True):
        is_total[position] = None in row and len(_text_cells(row)) == 1
    return is_total


def totals_in_sheet(table: pa.Table) -> BoolArray:
    """As `totals_anywhere`, for a saved file: the other rows are compared, and summaries at its foot count too."""
    is_total = totals_anywhere(table)
    if is_total.any():
        others = table.filter(~is_total)
        is_total[is_total] = [not _is_category(row, others) for row in _to_rows(table.filter(is_total))]

    foot_start = max(1, len(table) - _MAX_FOOT_ROWS)
    foot = list(enumerate(_to_rows(table.slice(foot_start)), foot_start))
    for position, row in reversed(foot):
        above = table.slice(0, position)
        if not (is_total[position] or _is_named_summary(row, above) or _is_footnote(row, above) or _is_sum(row, above)):
            break
        is_total[position] = True
    return is_total


def _to_rows(table: pa.Table) -> list[_Row]:
    columns = [column.to_pylist() for column in table.columns]
    return [list(row) for row in zip(*columns, strict=True)]


def _number_in(cell: str) -> float | None:
    return cells.as_number(cells.normalise_text(cell))


def _text_cells(row: _Row) -> dict[int, str]:
    """The cells that have a letter and are neither numbers nor missing, by their column's position."""
    return {
        position: cell
        for position, cell in enumerate(row)
        if cell and re.search(_LETTER, cell) and _number_in(cell) is None
    }


def _is_category(row: _Row, others: pa.Table) -> bool:
    """Whether the row's texts are values of their columns, as where a meter's phase is L1, L2, L3 or total."""
    return all(pc.index(others.columns[position], text).as_py() >= 0 for position, text in _text_cells(row).items())


def _is_named_summary(row: _Row, above: pa.Table) -> bool:
    texts = list(_text_cells(row).values())
    if len(texts) != 1:
        return False
    is_named = re.match(_TOTAL, texts[0]) or re.match(_STATISTIC, texts[0])
    return bool(is_named) and not _is_category(row, above)


def _is_footnote(row: _Row, above: pa.Table) -> bool:
    """Whether the row has several words in its first cell, and nothing else."""
    first, *rest = row
    if len(row) < _MIN_FOOTNOTE_COLUMNS or first is None or any(cell is not None for cell in rest):
        return False
    return bool(re.search(_SEVERAL_WORDS, first)) and not _is_category(row, above)


def _is_sum(row: _Row, above: pa.Table) -> bool:
    """Whether the row has several numbers, and each is the sum of those above it. That holds in any language."""
    parsed = {position: _number_in(cell) for position, cell in enumerate(row) if cell}
    sums = {position: number for position, number in parsed.items() if number}
    if len(sums) < _MIN_SUMMED_COLUMNS or len(above) < _MIN_SUMMED_ROWS:
        return False
    for position, claimed_sum in sums.items():
        summands = np.nan_to_num(cells.numbers_and_text(above.columns[position]).values, posinf=0, neginf=0)
        if np.count_nonzero(summands) < _MIN_SUMMANDS:
            return False
        if not np.isclose(summands.sum(), claimed_sum, rtol=_SUM_TOLERANCE):
            return False
    return True

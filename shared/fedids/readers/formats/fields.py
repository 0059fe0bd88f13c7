"""Splitting delimited lines into cells with Arrow, and keeping track of the line that each row came from."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv

from fedids.readers.formats.base import Batch, Rejected
from fedids.readers.formats.lines import count_lines
from fedids.types import BoolArray, IntArray

UNSET = ("", "-")  # How sensors and spreadsheets write a cell without a value.


def split_fields(
    block: bytes,
    names: list[str],
    separator: str,
    *,
    quoted: bool,
    is_ignorable: Callable[[str], bool],
    null_values: Sequence[str] = UNSET,
) -> Batch:
    """Split lines into text cells. Rows whose cells are all null are dropped.

    Args:
        block: Whole lines of UTF-8, without a header.
        names: The columns' names.
        separator: The character between cells.
        quoted: Whether a cell may be in double quotes, and may then hold separators and line ends.
        is_ignorable: Whether a line with too few or too many fields may be dropped. Otherwise it is rejected.
        null_values: The cells that become null.
    """
    invalid_rows: list[pacsv.InvalidRow] = []

    def skip(row: pacsv.InvalidRow) -> str:
        invalid_rows.append(row)
        return "skip"

    terminated = block if block.endswith(b"\n") else block + b"\n"
    table = pacsv.read_csv(
        pa.BufferReader(terminated),
        pacsv.ReadOptions(column_names=names, use_threads=False, block_size=len(terminated) + 1),
        pacsv.ParseOptions(
            delimiter=separator,
            quote_char='"' if quoted else False,
            ignore_empty_lines=False,  # So that every line is counted.
            invalid_row_handler=skip,
        ),
        pacsv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=null_values,
            strings_can_be_null=True,
            check_utf8=False,  # The decoder has done that.
        ),
    )

    # Arrow numbers the valid and the invalid rows together, from 1.
    is_valid = np.ones(len(table) + len(invalid_rows), bool)
    is_valid[[row.number - 1 for row in invalid_rows]] = False
    has_multiline_cells = quoted and b'"' in block and count_lines(block) > len(is_valid)
    lines = _first_lines(table, invalid_rows, is_valid) if has_multiline_cells else np.arange(1, len(is_valid) + 1)

    rejected = [
        Rejected(row.text, f"has {row.actual_columns} fields, and the header has {len(names)}", lines[row.number - 1])
        for row in invalid_rows
        if not is_ignorable(row.text)
    ]
    return _without_empty_rows(Batch("", table, rejected, lines[is_valid]))


def _first_lines(table: pa.Table, invalid_rows: list[pacsv.InvalidRow], is_valid: BoolArray) -> IntArray:
    """The line on which each row begins, valid or not, where quoted cells span lines."""
    line_counts = np.ones(len(is_valid), int)
    line_counts[~is_valid] = [count_lines(row.text.encode()) for row in invalid_rows]
    for column in table.columns:
        line_counts[is_valid] += pc.fill_null(pc.count_substring_regex(column, r"\r\n?|\n"), 0).to_numpy()
    return np.asarray(np.cumsum(line_counts) - line_counts + 1)


def _without_empty_rows(batch: Batch) -> Batch:
    columns = batch.table.columns
    if not all(column.null_count for column in columns):
        return batch
    return batch.without(np.all([column.is_null().to_numpy() for column in columns], axis=0))

"""What all layouts of text have in common: whole lines go in, and a table and the rejected lines come out."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv

from fedids.types import Array

# Why rows with these columns are of no use, or None if they are.
SchemaCheck = Callable[[Collection[str]], str | None]
UNSET = ("", "-")


class Origin(Enum):
    LIVE = auto()
    SAVED = auto()
    TYPED = auto()


@dataclass(frozen=True)
class Rejected:
    line: str
    reason: str
    number: int = field(default=0, compare=False)  # Of the line, where that is known.


@dataclass(frozen=True)
class Batch:
    format: str
    table: pa.Table
    rejected: list[Rejected] = field(default_factory=list)
    lines: Array | None = None  # The line on which each row begins. The first is 1.
    skipped: list[int] = field(default_factory=list)  # The lines of rows that are no records, such as ARP or totals.
    other_events: int = 0  # Lines of JSON that are not about flows.

    @classmethod
    def concat(cls, batches: Sequence[Self], table: pa.Table) -> Self:
        """`table` has the rows of all."""
        rejected = [line for batch in batches for line in batch.rejected]
        lines = np.concatenate([batch.line_numbers() for batch in batches])
        return cls(batches[-1].format, table, rejected, lines, [line for batch in batches for line in batch.skipped])

    def line_numbers(self) -> Array:
        return np.arange(1, len(self.table) + 1) if self.lines is None else self.lines

    def without(self, is_dropped: Array) -> Self:
        if not is_dropped.any():
            return self
        return replace(self, table=self.table.filter(~is_dropped), lines=self.line_numbers()[~is_dropped])

    def passing_over(self, is_no_record: Array) -> Self:
        return replace(self.without(is_no_record), skipped=self.skipped + self.line_numbers()[is_no_record].tolist())

    def rejecting(self, is_bad: Array, reason: str, separator: str) -> Self:
        rows = self.table.filter(is_bad).to_pylist() if is_bad.any() else []
        texts = [separator.join(cell or "" for cell in row.values()) for row in rows]
        rejected = [Rejected(text, reason, at) for text, at in zip(texts, self.line_numbers()[is_bad], strict=True)]
        return replace(self.without(is_bad), rejected=self.rejected + rejected)

    def after(self, lines: int) -> Self:
        """With the numbers that its lines have below so many others."""
        return replace(
            self,
            rejected=[replace(line, number=line.number + lines) for line in self.rejected],
            lines=self.line_numbers() + lines,
            skipped=[number + lines for number in self.skipped],
        )


class Layout(Protocol):
    header: bytes  # Enough to recognise the layout again, as after a restart.

    def next_header(self, block: bytes) -> int:
        """Where a line that could start another layout begins, or the block's length."""

    def parse(self, block: bytes) -> Iterator[Batch]:
        """Lines are numbered from the block's beginning."""


def split_fields(
    block: bytes,
    names: list[str],
    separator: str,
    *,
    quoted: bool,
    harmless: Callable[[str], bool],
    unset: Sequence[str] = UNSET,
) -> Batch:
    """Cells as text, without the empty rows. A line with too few or too many fields is rejected unless `harmless`."""
    skipped: list[pacsv.InvalidRow] = []

    def skip(row: pacsv.InvalidRow) -> str:
        skipped.append(row)
        return "skip"

    table = pacsv.read_csv(
        pa.BufferReader(block if block.endswith(b"\n") else block + b"\n"),
        pacsv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 2),
        pacsv.ParseOptions(
            delimiter=separator,
            quote_char='"' if quoted else False,
            ignore_empty_lines=False,  # So that every line is counted.
            invalid_row_handler=skip,
        ),
        pacsv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=unset,
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    is_kept = np.ones(len(table) + len(skipped), bool)
    is_kept[[row.number - 1 for row in skipped]] = False
    has_tall_cells = quoted and b'"' in block and count_lines(block) > len(is_kept)
    lines = _first_lines(table, skipped, is_kept) if has_tall_cells else np.arange(1, len(is_kept) + 1)
    rejected = [
        Rejected(row.text, f"has {row.actual_columns} fields, and the header has {len(names)}", lines[row.number - 1])
        for row in skipped
        if not harmless(row.text)
    ]
    batch = Batch("", table, rejected, lines[is_kept])
    if all(column.null_count for column in table.columns):
        return batch.without(np.all([column.is_null().to_numpy() for column in table.columns], axis=0))
    return batch


def _first_lines(table: pa.Table, skipped: list[pacsv.InvalidRow], is_kept: Array) -> Array:
    """For each row, kept or skipped, where quoted cells span lines."""
    heights = np.ones(len(is_kept), int)
    heights[~is_kept] = [count_lines(row.text.encode()) for row in skipped]
    for column in table.columns:
        heights[is_kept] += pc.fill_null(pc.count_substring_regex(column, r"\r\n?|\n"), 0).to_numpy()
    return np.asarray(np.cumsum(heights) - heights + 1)


def count_lines(block: bytes) -> int:
    """Lines end with LF, CRLF or CR, and the last may lack its end."""
    ends = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
    if b"\r" in block:
        ends += block.count(b"\r") - block.count(b"\r\n")
    return ends + (block[-1:] not in b"\r\n")


def line_end(block: bytes, start: int) -> int:
    return block.find(b"\n", start) + 1 or len(block)

"""What all text formats have in common: whole lines go in, and batches of rows and of rejected lines come out."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa

from fedids.limits import MAX_LINE_BYTES
from fedids.types import BoolArray, IntArray

# Given column names, why rows with these columns are of no use, or None if they are of use.
SchemaCheck = Callable[[Collection[str]], str | None]


class Origin(Enum):
    """Where a CSV comes from, which decides how much is guessed about its cells."""

    LIVE = auto()  # A sensor or a stream. Numbers are taken as written, and each line is read by itself.
    SAVED = auto()  # A whole file, perhaps a spreadsheet's. It may have decimal commas, and totals at its foot.
    TYPED = auto()  # A short list that a person keeps. Every cell stays as it is, even a dash.


class LineFault(Enum):
    """What can be wrong with a line in any format. The value is the reason that the user is given."""

    NOT_UTF8 = "is not UTF-8 text; save it as CSV UTF-8 or as Parquet"
    TOO_LONG = f"is longer than the limit of {MAX_LINE_BYTES:,} bytes"
    STRAY_QUOTE = "has a stray quote"


@dataclass(frozen=True)
class Rejected:
    """A line that could not be read.

    Attributes:
        line: Its text, or the beginning of that.
        reason: The end of a sentence whose subject is the line, such as "is not a JSON object".
        number: Its number, counted from 1, or 0 where that is not known.
        fault: The reason as a value, if it is one that all formats share.
    """

    line: str
    reason: str
    number: int = field(default=0, compare=False)
    fault: LineFault | None = field(default=None, compare=False)

    @classmethod
    def for_problem(cls, line: str, problem: str, number: int = 0) -> Self:
        """With a reason that was worded for a whole file, such as "it holds no flows"."""
        return cls(line, problem.removeprefix("it "), number)


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of an input, and what became of the other lines among them.

    Attributes:
        format: The format's name for users, such as "Zeek log". It may be empty if there are no rows.
        table: The rows, with normalised column names.
        rejected: The lines that could not be read.
        lines: The line on which each row begins, counted from 1, of shape (rows,). None stands for 1, 2, 3 and so on.
        skipped: The numbers of the lines that were read but hold no record, such as ARP or totals.
        other_events: How many lines of a sensor's JSON are not about flows.
    """

    format: str
    table: pa.Table
    rejected: list[Rejected] = field(default_factory=list)
    lines: IntArray | None = None
    skipped: list[int] = field(default_factory=list)
    other_events: int = 0

    @classmethod
    def only_rejected(cls, rejected: list[Rejected]) -> Self:
        """A batch without rows."""
        return cls("", pa.table({}), rejected)

    @classmethod
    def concat(cls, batches: Sequence[Self], table: pa.Table) -> Self:
        """Several batches as one. `table` is their tables, which the caller has concatenated."""
        return cls(
            batches[-1].format,
            table,
            rejected=[line for batch in batches for line in batch.rejected],
            lines=np.concatenate([batch.line_numbers() for batch in batches]),
            skipped=[number for batch in batches for number in batch.skipped],
        )

    def line_numbers(self) -> IntArray:
        """The line on which each row begins, counted from 1, of shape (rows,)."""
        return np.arange(1, len(self.table) + 1) if self.lines is None else self.lines

    def without(self, is_dropped: BoolArray) -> Self:
        """Drop rows without a trace. `is_dropped` has the shape (rows,)."""
        if not is_dropped.any():
            return self
        return replace(self, table=self.table.filter(~is_dropped), lines=self.line_numbers()[~is_dropped])

    def skip_rows(self, is_no_record: BoolArray) -> Self:
        """Drop rows, and add their lines to `skipped`. `is_no_record` has the shape (rows,)."""
        skipped = self.skipped + self.line_numbers()[is_no_record].tolist()
        return replace(self.without(is_no_record), skipped=skipped)

    def reject_rows(self, is_bad: BoolArray, reason: str, separator: str) -> Self:
        """Drop rows of text cells, and add them to `rejected`, with `separator` between their cells."""
        if not is_bad.any():
            return self
        rejected = list(self.rejected)
        for row, number in zip(self.table.filter(is_bad).to_pylist(), self.line_numbers()[is_bad], strict=True):
            line = separator.join(cell or "" for cell in row.values())
            rejected.append(Rejected(line, reason, number))
        return replace(self.without(is_bad), rejected=rejected)

    def shift_lines(self, lines_above: int) -> Self:
        """Renumber the lines, as they are below so many others."""
        return replace(
            self,
            rejected=[replace(line, number=line.number + lines_above) for line in self.rejected],
            lines=self.line_numbers() + lines_above,
            skipped=[number + lines_above for number in self.skipped],
        )


class Layout(Protocol):
    """A format together with the columns that its header named: all that is needed to parse rows.

    Attributes:
        header: Enough text to recognise the layout again, as after a restart.
    """

    header: bytes

    def next_header(self, block: bytes) -> int:
        """The offset of the first line that could start another layout, or the block's length."""

    def parse(self, block: bytes) -> Iterator[Batch]:
        """Parse whole lines, which are numbered from the block's beginning."""


class FoundHeader(NamedTuple):
    """The layout that the top of a block has, and the offset at which its rows begin."""

    layout: Layout
    rows_start: int

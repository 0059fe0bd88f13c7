"""What all layouts of text have in common: whole lines go in, and a table and the rejected lines come out."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa
import pyarrow.csv as pacsv

# Why rows with these columns are of no use, or None if they are.
Complaint = Callable[[Collection[str]], str | None]


@dataclass(frozen=True)
class Rejected:
    line: str
    reason: str


@dataclass(frozen=True)
class Batch:
    format: str
    table: pa.Table
    rejected: list[Rejected] = field(default_factory=list)


class Layout(Protocol):
    header: bytes  # Enough to recognise the layout again, as after a restart.

    def next_header(self, block: bytes) -> int:
        """Where a line that could start another layout begins, or the block's length."""

    def parse(self, block: bytes) -> Iterator[Batch]: ...


def split_fields(
    block: bytes, names: list[str], separator: str, *, quoted: bool, harmless: Callable[[str], bool]
) -> tuple[pa.Table, list[Rejected]]:
    """Cells as text. A line with too few or too many fields is rejected unless it is `harmless`."""
    rejected = []

    def judge(row: pacsv.InvalidRow) -> str:
        if not harmless(row.text):
            reason = f"has {row.actual_columns} fields, and the header has {len(names)}"
            rejected.append(Rejected(row.text, reason))
        return "skip"

    table = pacsv.read_csv(
        pa.BufferReader(block + b"\n"),
        pacsv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 2),
        pacsv.ParseOptions(delimiter=separator, quote_char='"' if quoted else False, invalid_row_handler=judge),
        pacsv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=["", "-"],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return table, rejected


def line_end(block: bytes, start: int) -> int:
    return block.find(b"\n", start) + 1 or len(block)

"""Separated text into batches of text cells, in bounded memory."""

from collections.abc import Callable, Iterator
from typing import IO

import pyarrow as pa
import pyarrow.csv as pacsv

from fedids.errors import InputError
from fedids.limits import MAX_LINE_BYTES

_BLOCK_BYTES = 8 << 20


def text_batches(
    stream: IO[bytes], names: list[str], separator: str, *, quoted: bool, harmless: Callable[[str], bool]
) -> Iterator[pa.Table]:
    """Read on from the stream's position. A line with too few or too many fields is an error unless `harmless`."""
    misfits = []

    def judge(row: pacsv.InvalidRow) -> str:
        if not harmless(row.text):
            misfits.append(row)
        return "error" if misfits else "skip"

    for block in _blocks(stream, quoted):
        try:
            table = pacsv.read_csv(
                pa.BufferReader(block),
                pacsv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
                pacsv.ParseOptions(delimiter=separator, quote_char='"' if quoted else False, invalid_row_handler=judge),
                pacsv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=["", "-"],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid as error:
            if not misfits:
                raise
            row = misfits[0]
            cause = "it is cut off: its last line" if block.rstrip().endswith(row.text.rstrip().encode()) else "a line"
            raise InputError(
                f"{cause} has {row.actual_columns} fields, and the header has {len(names)}: {row.text[:60]!r}"
            ) from error
        yield table.replace_schema_metadata({} if block.endswith((b"\n", b"\r")) else {"open_ended": "yes"})


def _blocks(stream: IO[bytes], quoted: bool) -> Iterator[bytes]:
    """Blocks of whole rows. Arrow's own streaming reads ahead on a thread, which outlives an error."""
    while block := stream.read(_BLOCK_BYTES):
        tail = stream.readline(MAX_LINE_BYTES)
        quotes = block.count(b'"') + tail.count(b'"') if quoted else 0
        while quotes % 2 and len(tail) < MAX_LINE_BYTES // 2 and (line := stream.readline(MAX_LINE_BYTES)):
            tail += line
            quotes += line.count(b'"')
        if len(tail) >= MAX_LINE_BYTES:
            raise InputError(f"a line is longer than the limit of {MAX_LINE_BYTES:,} bytes")
        block += tail
        block.decode()  # Arrow's own complaint about other encodings does not name the cause.
        yield block

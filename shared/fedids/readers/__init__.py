"""Files into Arrow tables. Column names come out plain, and cells stay as they were written."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from fedids.errors import InputError, NoRowsError
from fedids.limits import MAX_LINE_BYTES
from fedids.readers import json_lines, packed, zeek
from fedids.readers.decoder import NOT_UTF8, TOO_LONG, Decoder
from fedids.readers.header import tidy
from fedids.readers.lines import Batch, Rejected
from fedids.sensor_columns import ARGUS, NFDUMP

__all__ = ["BLOCK_BYTES", "LOG_FORMATS", "joined_tables", "parquet_batches", "read_batches", "read_table", "tidy"]

LOG_FORMATS = (zeek.FORMAT, json_lines.ZEEK_JSON, json_lines.EVE, NFDUMP.name, ARGUS.name)
BLOCK_BYTES = 2 << 20
_HEAD_BYTES = 1 << 14


def read_table(path: Path) -> pa.Table:
    """The whole file, with the metadata of `read_batches`."""
    return joined_tables(read_batches(path))


def joined_tables(batches: Iterable[pa.Table]) -> pa.Table:
    tables = list(batches)
    about = tables[-1].schema.metadata
    if about[b"format"] == json_lines.ROWS.encode():  # A key may be absent from many rows, and its type may vary.
        tables = [table.cast(pa.schema(dict.fromkeys(table.column_names, pa.string()))) for table in tables]
    elif any(set(table.column_names) != set(tables[0].column_names) for table in tables):
        raise InputError("its columns change midway; give each part as a file of its own")
    return pa.concat_tables(tables, promote_options="permissive").replace_schema_metadata(about)


def read_batches(path: Path, *, may_be_growing: bool = False, block_bytes: int = 0) -> Iterator[pa.Table]:
    """The file's rows in order, some thousands at a time.

    Their metadata names the `format`, counts the `torn` lines of a log so far, and marks an `open_ended` file.
    """
    if path.exists() and not path.is_file():
        raise InputError("it is not a regular file")
    try:
        with packed.unpacked(path) as stream:
            head = stream.read(_HEAD_BYTES)
            stream.seek(0)
            if not head.strip():
                raise InputError("it is empty")
            if head.startswith(packed.PARQUET):
                yield from parquet_batches(stream)
            else:
                yield from _text_batches(stream, may_be_growing, block_bytes or BLOCK_BYTES)
    except packed.DAMAGE as error:
        raise packed.damaged(error) from error


def parquet_batches(stream: IO[bytes]) -> Iterator[pa.Table]:
    file = pq.ParquetFile(stream)
    if not file.metadata.num_rows:
        raise NoRowsError("it has a header but no rows")
    packed.check_unpacked_size(file.metadata.num_rows * file.metadata.num_columns, stream.seek(0, os.SEEK_END))
    for batch in file.iter_batches(use_threads=False):
        yield tidy(pa.table(batch)).replace_schema_metadata({"format": "Parquet"})


def _text_batches(stream: IO[bytes], may_be_growing: bool, block_bytes: int) -> Iterator[pa.Table]:
    decoder, form, rows, torn = Decoder(), "", 0, 0
    for block in _blocks(stream, block_bytes):
        batches = list(decoder.feed(block))
        form = next((batch.format for batch in batches if len(batch.table)), form or _first_format(batches))
        rejected = [line for batch in batches for line in batch.rejected]
        rows, torn = rows + sum(len(batch.table) for batch in batches), torn + len(rejected)
        # A sensor leaves a torn line behind when it crashes, but many of them mean that this is not its output.
        if rejected and (form not in LOG_FORMATS or torn > 3 + rows // 100 or not rows):
            raise _refusal(rejected, block, decoder)
        is_open_ended = not block.endswith((b"\n", b"\r"))
        if rejected and is_open_ended and not may_be_growing and block.endswith(rejected[-1].line.encode()):
            raise _refusal(rejected[-1:], block, decoder)
        about = {"format": form, "torn": str(torn)} | ({"open_ended": "yes"} if is_open_ended else {})
        yield from (batch.table.replace_schema_metadata(about) for batch in batches if len(batch.table))
    if not rows:
        raise NoRowsError(
            "it has no flow events" if decoder.header == json_lines.JsonLayout.header else "it has a header but no rows"
        )


def _first_format(batches: list[Batch]) -> str:
    return batches[0].format if batches else ""


def _refusal(rejected: list[Rejected], block: bytes, decoder: Decoder) -> InputError:
    reasons = {line.reason for line in rejected}
    if NOT_UTF8 in reasons or TOO_LONG in reasons:
        return InputError(f"it {NOT_UTF8}" if NOT_UTF8 in reasons else f"a line {TOO_LONG}")
    if decoder.refusal and not decoder.header:
        return InputError(decoder.refusal)
    first = rejected[0]
    where = "it is cut off: its last line" if block.rstrip().endswith(first.line.rstrip().encode()) else "a line"
    return InputError(f"{where} {first.reason}: {first.line[:60]!r}")


def _blocks(stream: IO[bytes], size: int) -> Iterator[bytes]:
    """Blocks of whole rows, where a quoted cell may span lines."""
    while block := stream.read(size):
        tail = stream.readline(MAX_LINE_BYTES)
        quotes = (block.count(b'"') if b'"' in block else 0) + tail.count(b'"')
        while quotes % 2 and len(tail) < MAX_LINE_BYTES // 2 and (line := stream.readline(MAX_LINE_BYTES)):
            tail += line
            quotes += line.count(b'"')
        if len(tail) >= MAX_LINE_BYTES:
            raise InputError(f"a line {TOO_LONG}")
        yield block + tail

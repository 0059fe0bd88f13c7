"""Files into Arrow tables. Column names come out plain, and cells stay as they were written."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fedids.errors import InputError, NoRowsError
from fedids.flows.sensors import ARGUS, NFDUMP, describe_unusable_output
from fedids.limits import MAX_LINE_BYTES
from fedids.parsing.cells import normalise_text
from fedids.readers import binary, compression
from fedids.readers.decoder import NOT_UTF8, TOO_LONG, Decoder
from fedids.readers.formats import jsonl, zeek
from fedids.readers.formats.base import Batch, Origin, Rejected
from fedids.readers.formats.header import normalise_columns

__all__ = [
    "BLOCK_BYTES",
    "LOG_FORMATS",
    "concat_file_tables",
    "concatenated",
    "json_labels",
    "normalise_columns",
    "parquet_batches",
    "read_batches",
    "read_table",
    "skipped_line_notes",
]

LOG_FORMATS = (zeek.FORMAT, jsonl.ZEEK_JSON, jsonl.EVE, NFDUMP.name, ARGUS.name)
BLOCK_BYTES = 2 << 20
_HEAD_BYTES = 1 << 14
_SKIPPED = {
    b"torn": "{:,} torn lines were skipped.",
    b"passed_over": "{:,} lines were passed over, as they are totals, traffic without IP, or events other than flows.",
}
_NO_FLOW_EVENTS = "it has no flow events of Suricata, and no lines of Zeek's 'conn' log"


def read_table(path: Path, *, is_typed: bool = False) -> pa.Table:
    """The whole file, with the metadata of `read_batches`."""
    return concat_file_tables(batch.table for batch in read_batches(path, is_typed=is_typed))


def concat_file_tables(batches: Iterable[pa.Table]) -> pa.Table:
    tables = list(batches)
    about = tables[-1].schema.metadata
    has_keys = about[b"format"].decode() in jsonl.FORMATS  # Which may be absent from many rows.
    if not has_keys and any(set(table.column_names) != set(tables[0].column_names) for table in tables):
        raise InputError("its columns change midway; give each part as a file of its own")
    return concatenated(tables).replace_schema_metadata(about)


def concatenated(tables: list[pa.Table]) -> pa.Table:
    """With every column that any table has. A column whose type varies becomes text."""
    types = defaultdict(set)
    for field in (field for table in tables for field in table.schema if field.type != pa.null()):
        types[field.name].add(field.type)
    mixed = {name for name, found in types.items() if len(found) > 1}
    schemas = [[(f.name, pa.string() if f.name in mixed else f.type) for f in table.schema] for table in tables]
    alike = [table.cast(pa.schema(schema)) for table, schema in zip(tables, schemas, strict=True)] if mixed else tables
    return pa.concat_tables(alike, promote_options="default")


def read_batches(
    path: Path, *, may_be_growing: bool = False, is_typed: bool = False, block_bytes: int = 0
) -> Iterator[Batch]:
    """The file's rows in order, some thousands at a time, with the numbers of their lines and of the skipped ones.

    Each table's metadata names the `format`, counts the lines so far that were `torn` or `passed_over`, and marks an
    `open_ended` file. A short list that `is_typed` keeps every cell as it is.
    """
    if path.is_dir():
        raise InputError("it is a folder; name one of its files")
    if path.exists() and not path.is_file():
        raise InputError("it is not a regular file")
    try:
        with compression.open_decompressed(path) as stream:
            head = stream.read(_HEAD_BYTES)
            stream.seek(0)
            if not head.strip():
                raise InputError("it is empty")
            if reason := binary.describe_binary_file(head) or describe_unusable_output(
                head.partition(b"\n")[0].decode(errors="replace")
            ):
                raise InputError(reason)
            if head.startswith(compression.PARQUET_MAGIC):
                yield from _numbered(parquet_batches(stream))
            else:
                decoder = Decoder(origin=Origin.TYPED if is_typed else Origin.SAVED)
                yield from _text_batches(stream, decoder, may_be_growing, block_bytes or BLOCK_BYTES)
    except compression.DAMAGE_ERRORS as error:
        raise compression.damage_error(error) from error


def skipped_line_notes(table: pa.Table) -> list[str]:
    """What was skipped of a file, from the metadata of its last table."""
    return [
        note.format(count)
        for key, note in _SKIPPED.items()
        if (count := int((table.schema.metadata or {}).get(key, 0)))
    ]


def json_labels(path: Path) -> list[str]:
    """The label columns that any line of a sensor's JSON log has."""
    with (
        compression.open_decompressed(path) as stream,
        suppress(*compression.DAMAGE_ERRORS),
    ):  # Whoever reads the rows reports that.
        return [normalise_text(key) for key in jsonl.label_keys(_blocks(stream, BLOCK_BYTES))]
    return []


def parquet_batches(stream: IO[bytes]) -> Iterator[pa.Table]:
    file = pq.ParquetFile(stream)
    if not file.metadata.num_rows:
        raise NoRowsError("it has a header but no rows")
    compression.check_unpacked_size(file.metadata.num_rows * file.metadata.num_columns, stream.seek(0, os.SEEK_END))
    for batch in file.iter_batches(use_threads=False):
        yield normalise_columns(pa.table(batch)).replace_schema_metadata({"format": "Parquet"})


def _numbered(tables: Iterable[pa.Table]) -> Iterator[Batch]:
    rows = 0
    for table in tables:
        yield Batch("Parquet", table, lines=np.arange(len(table)) + rows + 1)
        rows += len(table)


def _text_batches(stream: IO[bytes], decoder: Decoder, may_be_growing: bool, block_bytes: int) -> Iterator[Batch]:
    form, rows, torn, passed_over = "", 0, 0, 0
    skipped: list[int] = []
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
        passed_over += sum(len(batch.skipped) + batch.other_events for batch in batches)
        skipped += [line.number for line in rejected] + [number for batch in batches for number in batch.skipped]
        about = {"format": form, "torn": str(torn), "passed_over": str(passed_over)}
        about |= {"open_ended": "yes"} if is_open_ended else {}
        for batch in batches:
            if len(batch.table):
                yield Batch(batch.format, batch.table.replace_schema_metadata(about), [], batch.lines, skipped)
                skipped = []
    if not rows:
        is_json = decoder.header == jsonl.JsonLayout.header
        raise NoRowsError(decoder.header_problem or (_NO_FLOW_EVENTS if is_json else "it has a header but no rows"))


def _first_format(batches: list[Batch]) -> str:
    return batches[0].format if batches else ""


def _refusal(rejected: list[Rejected], block: bytes, decoder: Decoder) -> InputError:
    reasons = {line.reason for line in rejected}
    if NOT_UTF8 in reasons or TOO_LONG in reasons:
        return InputError(f"it {NOT_UTF8}" if NOT_UTF8 in reasons else f"a line {TOO_LONG}")
    if decoder.header_problem and not decoder.header:
        return InputError(decoder.header_problem)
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

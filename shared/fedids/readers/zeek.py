"""Zeek's tab-separated logs."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from fedids.errors import InputError
from fedids.readers.header import column_names
from fedids.readers.lines import text_batches

_JOINT = "   "  # IoT-23 appends its labels with three spaces where a tab belongs.


def recognises(head: bytes) -> bool:
    return head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"#separator", b"#fields"))


def batches(stream: IO[bytes], head: bytes) -> Iterator[pa.Table]:
    start = head.find(b"#fields\t")
    if start < 0:
        raise InputError("it is a Zeek log without a #fields line")
    stream.seek(start)
    header = stream.readline(len(head)).decode().rstrip("\r\n")
    fields = header.split("\t")[1:]
    names = column_names([*fields[:-1], *fields[-1].split(_JOINT)])
    other_headers, torn = [], []

    def harmless(line: str) -> bool:
        if line.startswith("#fields") and line.rstrip("\r\n") != header:
            other_headers.append(line)
        elif line.strip() and not line.startswith("#"):
            torn.append(line)
        return True

    rows = 0
    for table in text_batches(stream, fields, "\t", quoted=False, harmless=harmless):
        if other_headers:
            raise InputError("its columns change midway; give each part as a file of its own")
        rows += len(table)
        # Zeek leaves a torn line behind when it crashes, but many of them mean that this is not its output.
        if len(torn) > 1 + rows // 100:
            raise InputError(f"{len(torn):,} lines do not have the header's {len(fields)} fields: {torn[0][:60]!r}")
        columns = table.columns[:-1] + _unjoined(table.columns[-1], len(names) - len(fields) + 1)
        about = {"format": "Zeek log", "torn": str(len(torn))} | (table.schema.metadata or {})
        yield pa.table(columns, names=names, metadata=about)
    if torn and _last_line(stream).endswith(torn[-1].strip().encode()):
        raise InputError(f"it is cut off: its last line is incomplete: {torn[-1][:60]!r}")


def _last_line(stream: IO[bytes]) -> bytes:
    stream.seek(max(0, stream.tell() - (1 << 16)))
    return stream.read().strip()


def _unjoined(column: pa.ChunkedArray, parts: int) -> list[pa.ChunkedArray]:
    if parts == 1:
        return [column]
    pieces = pc.split_pattern(pc.fill_null(column, ""), _JOINT, max_splits=parts - 1)
    if pc.any(pc.less(pc.list_value_length(pieces), parts)).as_py():
        raise InputError("it is cut off or damaged: a line lacks its labels")
    return [pc.list_element(pieces, part) for part in range(parts)]

"""One JSON object a line: Zeek's conn log, Suricata's EVE, or the rows of a table."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any, Self

import orjson
import pyarrow as pa

from fedids.cells import as_column, plain
from fedids.errors import InputError
from fedids.limits import MAX_COLUMNS
from fedids.readers.lines import Batch, Complaint, Rejected
from fedids.sensor_columns import SURICATA, ZEEK

ZEEK_JSON, EVE, ROWS = "Zeek JSON", "Suricata EVE", "JSON lines"
_LABELS = ("label", "detailed-label", "detailedlabel", "det_label")
_KEYS = {ZEEK_JSON: list(ZEEK.spellings.values()), EVE: list(SURICATA.spellings.values())}
_DEEPEST = 8

Row = dict[str, Any]


class JsonLayout:
    header = b"{}\n"

    def __init__(self, complaint: Complaint) -> None:
        self._complaint = lru_cache(64)(complaint)

    @classmethod
    def at_start(cls, block: bytes, complaint: Complaint) -> tuple[Self, int] | None:
        return (cls(complaint), 0) if block.startswith(b"{") else None

    def next_header(self, block: bytes) -> int:
        return block.find(b"\n#fields\t") + 1 or len(block)

    def parse(self, block: bytes) -> Iterator[Batch]:
        rejected: list[Rejected] = []
        runs = [(kind, [row for _, row in run]) for kind, run in groupby(self._rows(block, rejected), itemgetter(0))]
        for kind, rows in runs:
            try:
                yield Batch(kind, _table(kind, rows))
            except InputError as error:
                rejected += [Rejected(orjson.dumps(row).decode(), str(error)) for row in rows]
        if rejected:
            yield Batch(runs[-1][0] if runs else ROWS, pa.table({}), rejected)

    def _rows(self, block: bytes, rejected: list[Rejected]) -> Iterator[tuple[str, Row]]:
        for line in block.splitlines():
            try:
                row = orjson.loads(line)
            except orjson.JSONDecodeError:
                row = None
            if not isinstance(row, dict):
                if line.strip()[:1] not in (b"", b"#"):
                    rejected.append(Rejected(line.decode(), "is not a JSON object"))
            elif "id.orig_h" in row and "conn_state" in row:
                yield ZEEK_JSON, row
            elif "event_type" in row and "timestamp" in row and _is_eve(row):
                if row["event_type"] == "flow":
                    yield EVE, row
            elif row and row.get("_path", "conn") == "conn":  # Some shippers join all of Zeek's logs in one stream.
                row = dict(_flattened(row, "", _DEEPEST))
                if reason := self._complaint(tuple(row)):
                    rejected.append(Rejected(line.decode(), reason.removeprefix("it ")))
                else:
                    yield ROWS, row


def _is_eve(row: Row) -> bool:
    """Suricata puts an event's details under the name of its type."""
    return "flow_id" in row or "src_ip" in row or isinstance(row.get(str(row["event_type"])), dict)


def _flattened(row: Row, prefix: str, levels: int) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.", levels - 1) if levels else ()
        elif not isinstance(value, list):
            yield plain(prefix + key), value


def _table(kind: str, rows: list[Row]) -> pa.Table:
    keys = _KEYS.get(kind, []) + [key for key in _LABELS if key in rows[0] or key in rows[-1]]
    if kind == ROWS:
        keys = list({key: None for row in rows for key in row})
    if len(keys) > MAX_COLUMNS:
        raise InputError(f"is among rows with {len(keys):,} keys, and the limit is {MAX_COLUMNS:,}")
    inner = {name: [part if isinstance(part := row.get(name), dict) else {} for row in rows] for name in _groups(kind)}
    columns = {}
    for key in keys:
        group, _, rest = key.partition(".")
        values = [part.get(rest) for part in inner[group]] if group in inner else [row.get(key) for row in rows]
        columns[key] = column = as_column(values)
        if pa.types.is_nested(column.type):
            columns[key] = pa.array([None if value is None else str(value) for value in values], pa.string())
    return pa.table(columns)


def _groups(kind: str) -> tuple[str, ...]:
    return ("flow", "tcp") if kind == EVE else ()

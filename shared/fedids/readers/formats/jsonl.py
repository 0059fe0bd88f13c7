"""One JSON object a line: Zeek's conn log, Suricata's EVE, or the rows of a table."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

import numpy as np
import orjson
import pyarrow as pa

from fedids.errors import InputError
from fedids.flows.sensors import SURICATA, ZEEK
from fedids.limits import MAX_COLUMNS
from fedids.parsing.cells import as_column, normalise_text
from fedids.readers.formats import zeek
from fedids.readers.formats.base import Batch, Rejected, SchemaCheck

ZEEK_JSON, EVE, ROWS = "Zeek JSON", "Suricata EVE", "JSON lines"
FORMATS = (ZEEK_JSON, EVE, ROWS)
_LABELS = ("label", "Label", "detailed-label", "detailedlabel", "det_label")
_DEEPEST = 8

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class _Kind:
    format: str
    keys: tuple[str, ...] = ()  # Those of a sensor. A table's are whatever its rows have.
    groups: tuple[str, ...] = ()  # Keys whose values are objects.


_ZEEK = _Kind(ZEEK_JSON, tuple(names.split()[0] for names in ZEEK.spellings.values()))
_ZEEK_WITHOUT_DOTS = _Kind(ZEEK_JSON, tuple(key.replace(".", "_") for key in _ZEEK.keys))
_EVE = _Kind(EVE, tuple(SURICATA.spellings.values()), ("flow", "tcp"))
_TABLE = _Kind(ROWS)


@dataclass
class _Run:
    """Rows of one kind that follow each other."""

    kind: _Kind
    rows: list[Row] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)


class JsonLayout:
    header = b"{}\n"

    def __init__(self, complaint: SchemaCheck) -> None:
        self._complaint = complaint

    @classmethod
    def at_start(cls, block: bytes, complaint: SchemaCheck) -> tuple[Self, int] | None:
        return (cls(complaint), 0) if block.startswith(b"{") else None

    def next_header(self, block: bytes) -> int:
        return zeek.next_directive(block)

    def parse(self, block: bytes) -> Iterator[Batch]:
        rejected: list[Rejected] = []
        runs, others = self._runs(block, rejected)
        labels = label_keys([block])
        for run in runs:
            try:
                yield Batch(run.kind.format, _table(run, labels), lines=np.array(run.lines))
            except InputError as error:
                rejected += [Rejected(orjson.dumps(row).decode(), str(error)) for row in run.rows]
        if rejected or others:
            yield Batch(runs[-1].kind.format if runs else ROWS, pa.table({}), rejected, other_events=others)

    def _runs(self, block: bytes, rejected: list[Rejected]) -> tuple[list[_Run], int]:
        """Also how many lines are a sensor's other events."""
        complaint = lru_cache(64)(self._complaint)  # For this block only, as the model may be swapped.
        runs: list[_Run] = []
        others = 0
        for number, line in enumerate(block.splitlines(), 1):
            try:
                row = orjson.loads(line)
            except orjson.JSONDecodeError:
                row = None
            if not isinstance(row, dict):
                if line.strip()[:1] not in (b"", b"#"):
                    rejected.append(Rejected(line.decode(), "is not a JSON object", number))
                continue
            if (kind := _kind(row)) is None:
                others += bool(row)
                continue
            if kind is _TABLE:
                row = dict(_flattened(row, "", _DEEPEST))
                if reason := complaint(tuple(row)):
                    rejected.append(Rejected(line.decode(), reason.removeprefix("it "), number))
                    continue
            if not runs or runs[-1].kind is not kind:
                runs.append(_Run(kind))
            runs[-1].rows.append(row)
            runs[-1].lines.append(number)
        return runs, others


def label_keys(blocks: Iterable[bytes]) -> list[str]:
    """The keys that labelled copies of a sensor's log add. Like Zeek's own, they may be on only some lines."""
    labelled = (block for block in blocks if b'abel"' in block)
    return sorted({key for block in labelled for key in _LABELS if f'"{key}"'.encode() in block})


def _kind(row: Row) -> _Kind | None:
    """None for what is no record: shippers join all of Zeek's logs in one stream, and EVE has many kinds of event."""
    if "_path" in row and not zeek.is_conn(row["_path"]):
        return None
    if "conn_state" in row:
        if "id.orig_h" in row:
            return _ZEEK
        if "id_orig_h" in row:
            return _ZEEK_WITHOUT_DOTS
    if "event_type" in row and "timestamp" in row and _is_eve(row):
        return _EVE if row["event_type"] == "flow" else None
    return _TABLE if row else None


def _is_eve(row: Row) -> bool:
    """Suricata puts an event's details under the name of its type."""
    return "flow_id" in row or "src_ip" in row or isinstance(row.get(str(row["event_type"])), dict)


def _flattened(row: Row, prefix: str, levels: int) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.", levels - 1) if levels else ()
        elif not isinstance(value, list):
            yield normalise_text(prefix + key), value


def _table(run: _Run, labels: list[str]) -> pa.Table:
    kind, rows = run.kind, run.rows
    keys = [*kind.keys, *labels] if kind.keys else list({key: None for row in rows for key in row})
    if len(keys) > MAX_COLUMNS:
        raise InputError(f"is among rows with {len(keys):,} keys, and the limit is {MAX_COLUMNS:,}")
    inner = {name: [part if isinstance(part := row.get(name), dict) else {} for row in rows] for name in kind.groups}
    columns = {}
    for key in keys:
        group, _, rest = key.partition(".")
        values = [part.get(rest) for part in inner[group]] if group in inner else [row.get(key) for row in rows]
        column = as_column(values)
        if pa.types.is_nested(column.type):
            column = pa.array([None if value is None else str(value) for value in values], pa.string())
        if key not in labels or column.null_count < len(column):
            columns[normalise_text(key)] = column
    return pa.table(columns)

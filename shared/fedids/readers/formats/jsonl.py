"""One JSON object a line: Zeek's conn log, Suricata's EVE, or the rows of any other table."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa

from fedids.errors import InputError
from fedids.flows.sensors import SENSORS, SURICATA, ZEEK, Output, Sensor, recognise
from fedids.flows.sensors.zeek import is_conn
from fedids.limits import MAX_COLUMNS
from fedids.parsing.cells import as_column, normalise_text
from fedids.readers.formats import zeek
from fedids.readers.formats.base import Batch, FoundHeader, Rejected, SchemaCheck
from fedids.readers.formats.lines import is_blank_or_comment

ZEEK_JSON = "Zeek JSON"
EVE = "Suricata EVE"
ROWS = "JSON lines"
# In these formats a key may be absent from many rows, so the columns may differ from batch to batch.
FORMATS = (ZEEK_JSON, EVE, ROWS, *(sensor.name for sensor in SENSORS if sensor.output is Output.JSON_LINES))

_LABEL_KEYS = ("label", "Label", "detailed-label", "detailedlabel", "det_label")
_LABEL_KEY_END = b'abel"'  # All of those end so, which one search of a block rules out.
_MAX_DEPTH = 8  # Objects that are nested deeper are ignored.

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class _Kind:
    """A kind of row. Of Zeek's and Suricata's only the known keys are taken, which is far faster than flattening.

    Attributes:
        format: Its name for users.
        keys: The keys to take. None stands for all that the rows have.
        nested: The keys whose values are objects. In `keys`, a dot leads into one.
    """

    format: str
    keys: tuple[str, ...] | None
    nested: tuple[str, ...] = ()


def _usual_keys(sensor: Sensor) -> tuple[str, ...]:
    return tuple(usual for usual, *_ in sensor.column_names.values())


_ZEEK = _Kind(ZEEK_JSON, _usual_keys(ZEEK))
_ZEEK_WITHOUT_DOTS = _Kind(ZEEK_JSON, tuple(key.replace(".", "_") for key in _usual_keys(ZEEK)))
_EVE = _Kind(EVE, _usual_keys(SURICATA), nested=("flow", "tcp"))
_TABLE = _Kind(ROWS, keys=None)


@dataclass
class _Run:
    """Consecutive rows of one kind, and the numbers of their lines."""

    kind: _Kind
    rows: list[Row] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)


class _ParsedLines(NamedTuple):
    runs: list[_Run]
    rejected: list[Rejected]
    other_events: int


class JsonLayout:
    """JSON lines. Each line names its own keys, so each is checked by itself, and the header is only a marker."""

    header = b"{}\n"

    def __init__(self, check_schema: SchemaCheck) -> None:
        self._check_schema = check_schema

    def next_header(self, block: bytes) -> int:
        """See `Layout`."""
        return zeek.next_directive(block)

    def parse(self, block: bytes) -> Iterator[Batch]:
        """See `Layout`. Each run of one kind of row is a batch, and a last one without rows accounts for the rest."""
        runs, rejected, other_events = self._parse_lines(block)
        labels = label_keys([block])
        for run in runs:
            try:
                yield _to_batch(run, labels)
            except InputError as error:
                rejected += [Rejected(orjson.dumps(row).decode(), str(error)) for row in run.rows]
        if rejected or other_events:
            last_format = runs[-1].kind.format if runs else ROWS
            yield Batch(last_format, pa.table({}), rejected, other_events=other_events)

    def _parse_lines(self, block: bytes) -> _ParsedLines:
        check_schema = lru_cache(64)(self._check_schema)  # For this block only, as the model may be swapped.
        runs: list[_Run] = []
        rejected = []
        other_events = 0
        for number, line in enumerate(block.splitlines(), 1):
            try:
                row = orjson.loads(line)
            except orjson.JSONDecodeError:
                row = None
            if not isinstance(row, dict):
                if not is_blank_or_comment(line.decode()):
                    rejected.append(Rejected(line.decode(), "is not a JSON object", number))
                continue
            if not row:
                continue
            kind = _kind_of(row)
            if kind is None:
                other_events += 1
                continue
            if kind is _TABLE:
                row = dict(_flatten(row))
                if problem := check_schema(tuple(row)):
                    rejected.append(Rejected.for_problem(line.decode(), problem, number))
                    continue
            if not runs or runs[-1].kind is not kind:
                runs.append(_Run(kind))
            runs[-1].rows.append(row)
            runs[-1].lines.append(number)
        return _ParsedLines(runs, rejected, other_events)


def find_header(block: bytes, check_schema: SchemaCheck) -> FoundHeader | None:
    """The layout of a block that begins with a JSON object, or None for any other. That object is the first row."""
    if not block.lstrip().startswith(b"{"):
        return None
    return FoundHeader(JsonLayout(check_schema), rows_start=0)


def label_keys(blocks: Iterable[bytes]) -> list[str]:
    """The keys that labelled copies of a sensor's log add. Like Zeek's own, they may be on only some lines."""
    found = set()
    for block in blocks:
        if _LABEL_KEY_END in block:
            found |= {key for key in _LABEL_KEYS if f'"{key}"'.encode() in block}
    return sorted(found)


def _kind_of(row: Row) -> _Kind | None:
    """None for a sensor's other events: shippers join all of Zeek's logs in one stream, and EVE has many types."""
    if "_path" in row and not is_conn(row["_path"]):
        return None
    if "conn_state" in row:
        if "id.orig_h" in row:
            return _ZEEK
        if "id_orig_h" in row:
            return _ZEEK_WITHOUT_DOTS
    if "event_type" in row and "timestamp" in row and _is_eve(row):
        return _EVE if row["event_type"] == "flow" else None
    return _TABLE


def _is_eve(row: Row) -> bool:
    """Suricata puts an event's details under the name of its type."""
    return "flow_id" in row or "src_ip" in row or isinstance(row.get(str(row["event_type"])), dict)


def _flatten(row: Row, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Each scalar, under its normalised keys joined with dots. Lists are left out."""
    for key, value in row.items():
        if isinstance(value, dict):
            if depth < _MAX_DEPTH:
                yield from _flatten(value, f"{prefix}{key}.", depth + 1)
        elif not isinstance(value, list):
            yield normalise_text(prefix + key), value


def _to_batch(run: _Run, labels: list[str]) -> Batch:
    batch = Batch(run.kind.format, _to_table(run, labels), lines=np.array(run.lines))
    sensor = recognise(batch.table.column_names)
    if sensor is None or sensor.output is not Output.JSON_LINES:
        return batch
    if sensor.find_non_flows:
        batch = batch.skip_rows(sensor.find_non_flows(batch.table))
    return replace(batch, format=sensor.name)


def _to_table(run: _Run, labels: list[str]) -> pa.Table:
    keys = _all_keys(run.rows) if run.kind.keys is None else [*run.kind.keys, *labels]
    if len(keys) > MAX_COLUMNS:
        raise InputError(f"is among rows with {len(keys):,} keys, and the limit is {MAX_COLUMNS:,}")

    nested_objects = {key: _objects_under(key, run.rows) for key in run.kind.nested}
    columns = {}
    for key in keys:
        outer_key, _, inner_key = key.partition(".")
        if outer_key in nested_objects:
            column = _to_column([each.get(inner_key) for each in nested_objects[outer_key]])
        else:
            column = _to_column([row.get(key) for row in run.rows])
        is_absent_label = key in labels and column.null_count == len(column)
        if not is_absent_label:
            columns[normalise_text(key)] = column
    return pa.table(columns)


def _all_keys(rows: list[Row]) -> list[str]:
    """In the order in which they first appear."""
    return list({key: None for row in rows for key in row})


def _objects_under(key: str, rows: list[Row]) -> list[Row]:
    values = [row.get(key) for row in rows]
    return [value if isinstance(value, dict) else {} for value in values]


def _to_column(values: list[Any]) -> pa.Array:
    """A list or an object, where a sensor should have a scalar, becomes text."""
    column = as_column(values)
    if pa.types.is_nested(column.type):
        return pa.array([None if value is None else str(value) for value in values], pa.string())
    return column

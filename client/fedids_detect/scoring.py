"""From a batch's rows to verdicts, setting aside the rows that cannot be read."""

import json
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fedids import cells, sensors, times
from fedids.base import Array
from fedids.context import NAMES as CONTEXT_NAMES
from fedids.errors import BadRowsError, InputError, listed
from fedids.model import Model, Stream, Verdicts
from fedids.readers.lines import Rejected
from fedids.sensor_columns import FLOW_TABLE, recognise
from fedids.space import Coded
from fedids.view import Inputs

_BATCH_ROWS = 1 << 14
_SHOWN_ROWS = 100
_LATEST_S = 2**34
_PARTIES = ("source", "destination", "source_port", "destination_port")


@dataclass(frozen=True)
class Scored:
    model: Model
    table: pa.Table  # Flow records, or a table's own rows.
    inputs: Inputs
    rows: Coded
    verdicts: Verdicts

    @classmethod
    def of(cls, stream: Stream, table: pa.Table) -> "Scored":
        inputs = stream.extractor.inputs(table)
        rows = stream.coder.code(inputs)
        return cls(stream.model, table, inputs, rows, stream.model.verdicts(rows))

    def __len__(self) -> int:
        return len(self.table)

    def times_s(self) -> Array:
        """A record without a time has that of its arrival."""
        own = np.full(len(self), np.nan) if self.inputs.times_s is None else self.inputs.times_s
        return np.asarray(np.clip(np.where(np.isnan(own), time.time(), own), 0, _LATEST_S))

    def parties(self, rows: Array) -> pa.Table:
        """These rows as flow records if they can be, and otherwise with what they have of hosts and ports."""
        table = self.table.take(rows)
        with suppress(InputError):
            return sensors.to_flows(table)
        names = FLOW_TABLE.columns(table.column_names) | ({"source": e} if (e := self.model.view.entity) else {})
        blank = pa.chunked_array([pa.nulls(len(table), pa.string())])
        found = {part: table[names[part]] if part in names else blank for part in _PARTIES}
        hosts = {part: cells.spellings(found[part]).mapped(lambda name: name.strip()[:100]) for part in _PARTIES[:2]}
        return pa.table(hosts | {part: cells.numbers_and_text(found[part])[0] for part in _PARTIES[2:]})


def complaint(model: Model, columns: Collection[str]) -> str | None:
    """Why the model cannot score rows with these columns, if so."""
    view = model.view
    if view.kind == "flows":
        return None if recognise(columns) else sensors.NO_FLOWS
    needed = {*model.space.sources, view.time or "", view.entity or ""} - {"", *(CONTEXT_NAMES * view.has_hosts)}
    missing = sorted(needed - set(columns))
    return f"it lacks the column{'s' * (len(missing) > 1)} {listed(missing)}" if missing else None


def score(stream: Stream, table: pa.Table, rejected: list[Rejected]) -> Iterator[Scored]:
    for start in range(0, len(table), _BATCH_ROWS):
        if len(part := _readable(stream.model, table.slice(start, _BATCH_ROWS), rejected)):
            yield Scored.of(stream, part)


def _readable(model: Model, table: pa.Table, rejected: list[Rejected]) -> pa.Table:
    """Converted before any host's past is touched, so that a bad row leaves no trace there."""
    while len(table):
        try:
            if reason := complaint(model, table.column_names):  # The model may have changed since the header came.
                raise InputError(reason)
            return sensors.to_flows(table) if model.view.kind == "flows" else _with_numbers(model, table)
        except InputError as error:
            is_bad = error.is_bad if isinstance(error, BadRowsError) else np.ones(len(table), bool)
            lines = [json.dumps(row, default=str) for row in table.filter(is_bad).slice(0, _SHOWN_ROWS).to_pylist()]
            lines += [""] * (int(is_bad.sum()) - len(lines))
            rejected += [Rejected(line, f"cannot be read: {error}") for line in reversed(lines)]
            table = table.filter(~is_bad)
    return table


def _with_numbers(model: Model, table: pa.Table) -> pa.Table:
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for column in model.space.columns:
        if column.kind == "number" and column.name in columns:
            columns[column.name] = cells.numbers(columns[column.name], column.name)
    if name := model.view.time:
        times.seconds(table[name], name)
    return pa.table(columns)

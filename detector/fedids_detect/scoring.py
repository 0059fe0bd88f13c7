"""From a batch's rows to verdicts, setting aside the rows that cannot be read."""

import json
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from fedids.errors import BadRowsError, InputError
from fedids.features.batch import FeatureBatch
from fedids.features.schema import BinnedBatch
from fedids.flows import normalise
from fedids.flows.connections import Connections
from fedids.flows.sensors import FLOW_TABLE
from fedids.model import Model, Stream
from fedids.model.model import Predictions
from fedids.parsing import cells, times
from fedids.readers.flow_buffer import flaws_of
from fedids.readers.formats.base import Rejected
from fedids.types import Array

_BATCH_ROWS = 1 << 14
_SHOWN_ROWS = 100
_LATEST_S = 2**34
_PARTIES = ("source", "destination", "source_port", "destination_port")

T = TypeVar("T")


@dataclass(frozen=True)
class Scored:
    model: Model
    table: pa.Table  # Flow records, or a table's own rows.
    inputs: FeatureBatch
    rows: BinnedBatch
    predictions: Predictions
    # For the input's records that are now done, in their own order. A reply has the verdict of its connection.
    of_records: Predictions

    @classmethod
    def of(cls, stream: Stream, table: pa.Table) -> "Scored":
        inputs = stream.extractor.extract(table)
        rows = stream.binner.encode(inputs)
        predictions = stream.model.predict(rows)
        return cls(stream.model, table, inputs, rows, predictions, predictions)

    def __len__(self) -> int:
        return len(self.table)

    def times_s(self) -> Array:
        """A flow has the time of its last packet, and a record without a time has that of its arrival."""
        own = self.inputs.last_times_s()
        own = np.full(len(self), np.nan) if own is None else own
        return np.asarray(np.clip(np.where(np.isnan(own), time.time(), own), 0, _LATEST_S))

    def parties(self, rows: Array) -> pa.Table:
        """These rows as flow records if they can be, and otherwise with what they have of hosts and ports."""
        table = self.table.take(rows)
        with suppress(InputError):
            return normalise.to_flows(table)
        names = dict(FLOW_TABLE.columns(table.column_names)) | (
            {"source": e} if (e := self.model.input_spec.entity) else {}
        )
        blank = pa.chunked_array([pa.nulls(len(table), pa.string())])
        found = {part: table[names[part]] if part in names else blank for part in _PARTIES}
        hosts = {
            part: cells.spellings(found[part]).map_values(lambda name: name.strip()[:100]) for part in _PARTIES[:2]
        }
        return pa.table(hosts | {part: cells.numbers_and_text(found[part]).values for part in _PARTIES[2:]})


def complaint(model: Model, columns: Collection[str]) -> str | None:
    """Why the model cannot score rows with these columns, if so."""
    return model.columns_problem(columns)


def score(stream: Stream, table: pa.Table, rejected: list[Rejected]) -> Iterator[Scored]:
    model = stream.model
    if model.input_spec.kind == "flows" and (flaws := flaws_of(table)):
        if connections := _converted(table, lambda rows: model.connections(rows, flaws), rejected):
            yield from _score_connections(stream, connections)
        return
    for start in range(0, len(table), _BATCH_ROWS):
        if part := _converted(table.slice(start, _BATCH_ROWS), lambda rows: _readable(model, rows), rejected):
            yield Scored.of(stream, part)


def _score_connections(stream: Stream, connections: Connections) -> Iterator[Scored]:
    record, predictions = connections.record, list[Predictions]()
    for start in range(0, len(record), _BATCH_ROWS):
        scored = Scored.of(stream, record.slice(start, _BATCH_ROWS))
        predictions.append(scored.predictions)
        done = connections.flow_of_row if start + _BATCH_ROWS >= len(record) else connections.flow_of_row[:0]
        yield replace(scored, of_records=Predictions.concat(predictions).take(done))


def _converted(table: pa.Table, convert: Callable[[pa.Table], T], rejected: list[Rejected]) -> T | None:
    """Converted before any host's past is touched, so that a bad row leaves no trace there."""
    while len(table):
        try:
            return convert(table)
        except InputError as error:
            is_bad = error.is_bad if isinstance(error, BadRowsError) else np.ones(len(table), bool)
            lines = [json.dumps(row, default=str) for row in table.filter(is_bad).slice(0, _SHOWN_ROWS).to_pylist()]
            lines += [""] * (int(is_bad.sum()) - len(lines))
            rejected += [Rejected(line, f"cannot be read: {error}") for line in reversed(lines)]
            table = table.filter(~is_bad)
    return None


def _readable(model: Model, table: pa.Table) -> pa.Table:
    if normalise.is_record(table):
        return table
    if reason := model.columns_problem(table.column_names):  # The model may have changed since the header came.
        raise InputError(reason)
    return normalise.to_flows(table) if model.input_spec.kind == "flows" else _with_numbers(model, table)


def _with_numbers(model: Model, table: pa.Table) -> pa.Table:
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for column in model.feature_schema.columns:
        if column.kind == "number" and column.name in columns:
            columns[column.name] = cells.numbers(columns[column.name], column.name)
    if name := model.input_spec.time:
        times.to_unix_seconds(table[name], name)
    return pa.table(columns)

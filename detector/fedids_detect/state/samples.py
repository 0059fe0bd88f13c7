"""Records in the store, as a model's inputs: a sample of recent ones, and the first of each incident."""

import time

import numpy as np
import pandas as pd
import pyarrow as pa

from fedids.features.batch import FeatureBatch
from fedids.parsing import cells
from fedids.types import Array
from fedids_detect.scoring import ScoredBatch
from fedids_detect.state.store import Store

HOST, TIME, SCORE, ALERT = "@host", "@time_s", "@score", "@alert"
# An incident's record also has its place there, from 1, and its parties. Those from format version 1 have neither.
ORDINAL = "@number"
METADATA_PREFIX = "@"
MAX_RECORDS_PER_INCIDENT = 200  # Its first records, for a verdict to label.
_OWN_COLUMNS = ("packets_sent", "ip_bytes_sent", "ip_bytes_back", "port_range")
_EVERY_S = 10
_ROWS_EACH_TIME = 500
_KEPT_SAMPLES = 400


def incident_records(
    scored: ScoredBatch, rows: Array, alert_ids: Array, ordinals: Array, endpoints: pa.Table
) -> pa.Table:
    table = _table(scored, rows, alert_ids)
    for role in endpoints.column_names:
        table = table.append_column(METADATA_PREFIX + role, endpoints[role])
    return table.append_column(ORDINAL, pa.array(ordinals))


def serialise(table: pa.Table) -> bytes:
    content = pa.BufferOutputStream()
    with pa.ipc.new_stream(content, table.schema) as writer:
        writer.write_table(table)
    return bytes(content.getvalue())


def deserialise(content: bytes) -> pa.Table:
    return pa.ipc.open_stream(content).read_all()


def as_inputs(table: pa.Table) -> FeatureBatch:
    hosts, times_s = (table[name].to_numpy() if name in table.column_names else None for name in (HOST, TIME))
    return FeatureBatch(table.select([name for name in table.column_names if not name.startswith("@")]), hosts, times_s)


def record_keys(inputs: FeatureBatch) -> Array | None:
    """A number by which a stored record is found again in the logs. None where records have no host or no time.

    Host and time are not enough: where a sensor gives whole seconds, a verdict would label the host's other flows.
    """
    if inputs.hosts is None or inputs.times_s is None or np.isnan(inputs.times_s).all():
        return None
    parts = {HOST: inputs.hosts, TIME: inputs.times_s}
    if set(_OWN_COLUMNS) <= set(inputs.columns.column_names):
        parts |= {name: cells.numbers_and_text(inputs.columns[name]).values for name in _OWN_COLUMNS}
    return np.asarray(pd.util.hash_pandas_object(pd.DataFrame(parts), index=False))


def recent(store: Store) -> list[pa.Table]:
    return [
        deserialise(row[0]) for row in store.execute("SELECT content FROM records WHERE last_alert = 0 ORDER BY id")
    ]


def _table(scored: ScoredBatch, rows: Array, alerts: Array) -> pa.Table:
    inputs = scored.inputs.take(rows)
    more = {HOST: inputs.hosts, TIME: inputs.times_s, SCORE: scored.predictions.scores[rows], ALERT: alerts}
    columns = dict(zip(inputs.columns.column_names, inputs.columns.columns, strict=True))
    return pa.table(columns | {name: values for name, values in more.items() if values is not None})


class RecentSample:
    """A run of records every few seconds, of which the latest are kept."""

    def __init__(self, store: Store) -> None:
        self._store, self._due_s = store, 0.0
        self._parts: list[pa.Table] = []
        self._is_saved = False

    def add(self, scored: ScoredBatch) -> None:
        room = _ROWS_EACH_TIME - sum(map(len, self._parts))
        if self._store.is_persistent and room > 0 and len(self._parts) < _ROWS_EACH_TIME // 10:
            rows = np.arange(min(room, len(scored)))
            self._parts.append(_table(scored, rows, np.zeros(len(rows), np.int64)))

    def save(self) -> None:
        self._is_saved = bool(self._parts) and time.monotonic() >= self._due_s
        if self._is_saved:
            alike = pa.concat_tables(part for part in self._parts if part.schema == self._parts[-1].schema)
            row = (time.time(), serialise(alike.combine_chunks()))
            self._store.execute("INSERT INTO records VALUES (NULL, ?, 0, 0, 0, ?)", row)
            older = f"SELECT id FROM records WHERE last_alert = 0 ORDER BY id DESC LIMIT -1 OFFSET {_KEPT_SAMPLES}"
            self._store.execute(f"DELETE FROM records WHERE id IN ({older})")

    def confirm(self) -> None:
        if self._is_saved:
            self._parts, self._due_s = [], time.monotonic() + _EVERY_S

"""Records in the store, as a model's inputs: a sample of recent ones, and the first of each incident."""

import time
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fedids.base import Array
from fedids.view import Inputs
from fedids_detect.scoring import Scored
from fedids_detect.store import Store

HOST, TIME, SCORE, ALERT = "@host", "@time_s", "@score", "@alert"
_EVERY_S = 10
_ROWS_EACH_TIME = 500
_KEPT_SAMPLES = 400


def packed(scored: Scored, rows: Array, alerts: Sequence[int]) -> bytes:
    return as_bytes(_table(scored, rows, alerts))


def as_bytes(table: pa.Table) -> bytes:
    content = pa.BufferOutputStream()
    with pa.ipc.new_stream(content, table.schema) as writer:
        writer.write_table(table)
    return bytes(content.getvalue())


def unpacked(content: bytes) -> pa.Table:
    return pa.ipc.open_stream(content).read_all()


def as_inputs(table: pa.Table) -> Inputs:
    hosts, times_s = (table[name].to_numpy() if name in table.column_names else None for name in (HOST, TIME))
    return Inputs(table.select([name for name in table.column_names if not name.startswith("@")]), hosts, times_s)


def recent(store: Store) -> list[pa.Table]:
    return [unpacked(row[0]) for row in store.execute("SELECT content FROM records WHERE last_alert = 0 ORDER BY id")]


def _table(scored: Scored, rows: Array, alerts: Sequence[int]) -> pa.Table:
    inputs = scored.inputs.take(rows)
    more = {HOST: inputs.hosts, TIME: inputs.times_s, SCORE: scored.verdicts.scores[rows], ALERT: np.array(alerts)}
    columns = dict(zip(inputs.columns.column_names, inputs.columns.columns, strict=True))
    return pa.table(columns | {name: values for name, values in more.items() if values is not None})


class RecentSample:
    """A run of records every few seconds, of which the latest are kept."""

    def __init__(self, store: Store) -> None:
        self._store, self._due_s = store, 0.0
        self._parts: list[pa.Table] = []
        self._is_saved = False

    def add(self, scored: Scored) -> None:
        room = _ROWS_EACH_TIME - sum(map(len, self._parts))
        if self._store.is_lasting and room > 0 and len(self._parts) < _ROWS_EACH_TIME // 10:
            rows = np.arange(min(room, len(scored)))
            self._parts.append(_table(scored, rows, [0] * len(rows)))

    def save(self) -> None:
        self._is_saved = bool(self._parts) and time.monotonic() >= self._due_s
        if self._is_saved:
            alike = pa.concat_tables(part for part in self._parts if part.schema == self._parts[-1].schema)
            row = (time.time(), as_bytes(alike.combine_chunks()))
            self._store.execute("INSERT INTO records VALUES (NULL, ?, 0, 0, 0, ?)", row)
            older = f"SELECT id FROM records WHERE last_alert = 0 ORDER BY id DESC LIMIT -1 OFFSET {_KEPT_SAMPLES}"
            self._store.execute(f"DELETE FROM records WHERE id IN ({older})")

    def confirm(self) -> None:
        if self._is_saved:
            self._parts, self._due_s = [], time.monotonic() + _EVERY_S

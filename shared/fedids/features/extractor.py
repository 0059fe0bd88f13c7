"""From a file's columns to a model's inputs. Training and scoring both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pyarrow as pa

from fedids.errors import InputError, listed
from fedids.features import host_window
from fedids.features.host_window import FlowContext, TableContext
from fedids.flows import flow_record, normalise
from fedids.parsing import cells, times
from fedids.types import Array, Strict


class InputSpec(Strict):
    """How a kind of input is read."""

    kind: Literal["table", "flows"] = "table"
    time: str | None = None
    entity: str | None = None

    @property
    def has_hosts(self) -> bool:
        return self.kind == "flows" or bool(self.time and self.entity)

    def time_order(self, table: pa.Table) -> Array | None:
        """The order in which to take a table's rows, or None to take them as they were written."""
        if self.time is None:
            return None
        require(table, [self.time])
        times.check_clock(table[self.time], self.time)
        return np.argsort(times.to_unix_seconds(table[self.time], self.time), kind="stable")


@dataclass(frozen=True)
class FeatureBatch:
    """Rows in the order of their arrival."""

    columns: pa.Table
    hosts: Array | None = None
    times_s: Array | None = None  # Of a flow's first packet.
    durations_s: Array | None = None

    def last_times_s(self) -> Array | None:
        """When each row was complete. A connection's first packet may be weeks earlier."""
        return self.times_s if self.times_s is None or self.durations_s is None else self.times_s + self.durations_s

    def take(self, rows: Array) -> Self:
        taken = (None if values is None else values[rows] for values in (self.hosts, self.times_s, self.durations_s))
        return type(self)(self.columns.take(rows), *taken)


def joined(parts: Sequence[FeatureBatch]) -> FeatureBatch:
    """The parts' rows one after another. Hosts and times are kept where every part has them."""
    tables = [part.columns for part in parts]
    if any(table.schema != tables[0].schema for table in tables):  # CSV has text where Parquet has numbers.
        tables = [table.cast(pa.schema(dict.fromkeys(table.column_names, pa.string()))) for table in tables]
    hosts = [part.hosts for part in parts if part.hosts is not None]
    times_s = [part.times_s for part in parts if part.times_s is not None]
    durations_s = [np.zeros(len(part.columns)) if part.durations_s is None else part.durations_s for part in parts]
    has_durations = any(part.durations_s is not None for part in parts)
    whole = [np.concatenate(values) if len(values) == len(parts) else None for values in (hosts, times_s)]
    return FeatureBatch(
        pa.concat_tables(tables), whole[0], whole[1], np.concatenate(durations_s) if has_durations else None
    )


class Extractor:
    """Adds context to one stream of rows, batch after batch."""

    def __init__(self, input_spec: InputSpec) -> None:
        self._input_spec = input_spec
        self._context = (
            (FlowContext() if input_spec.kind == "flows" else TableContext()) if input_spec.has_hosts else None
        )
        self.history = self._context and self._context.history

    def inputs(self, table: pa.Table) -> FeatureBatch:
        if isinstance(self._context, FlowContext):
            record = normalise.to_flows(table)
            if len(record) and np.isnan(record["start_s"].to_numpy()).all():
                return without_history(record)
            hosts = flow_record.identities(record["source"])
            features = flow_record.features(record) | self._context.features(hosts, record)
            return FeatureBatch(
                pa.table(features), hosts, record["start_s"].to_numpy(), record["duration_s"].to_numpy()
            )
        time, entity = self._input_spec.time, self._input_spec.entity
        if time is None:
            return FeatureBatch(table)
        require(table, [time])
        times_s = times.to_unix_seconds(table[time], time)
        if entity is None or self._context is None:
            return FeatureBatch(table, None, times_s)
        require(table, [entity])
        hosts = cells.categories(table[entity]).hashes()
        columns = dict(zip(table.column_names, table.columns, strict=True)) | self._context.features(hosts, times_s)
        return FeatureBatch(pa.table(columns), hosts, times_s)


def without_history(record: pa.Table) -> FeatureBatch:
    return FeatureBatch(pa.table(flow_record.features(record) | host_window.unknown(len(record))))


def require(table: pa.Table, names: list[str], complaint: str = "it lacks") -> None:
    if missing := sorted(set(names) - set(table.column_names)):
        raise InputError(f"{complaint} the column{'s' * (len(missing) > 1)} {listed(missing)}")

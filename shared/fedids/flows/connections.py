"""Flows as a model expects them: both directions in one record, and in the order of time."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from fedids.errors import InputError
from fedids.flows import normalise, pairing
from fedids.flows.sensors import FLOW_TABLE, NFDUMP, recognise
from fedids.limits import MAX_SORTED_FLOWS
from fedids.parsing import cells
from fedids.types import Array

JUDGED_ROWS = 256
_FEWEST_ROWS = 30
_FEWEST_PAIRS = 100
_JITTER_S = 30  # Sensors write flows of one kind in order, to within the rounds of their time-outs.
_SHUFFLED_SHARE = 0.3  # Of pairs of flows. A shuffle puts half of them in the wrong order.
_REVERSED_SHARE = 0.9


@dataclass(frozen=True)
class Flaws:
    """What must be repaired in an input's flows, as its first rows show."""

    is_one_way: bool = False
    is_shuffled: bool = False

    def __bool__(self) -> bool:
        return self.is_one_way or self.is_shuffled

    @classmethod
    def detect(cls, table: pa.Table) -> Self:
        first = table.slice(0, JUDGED_ROWS)
        with suppress(InputError):  # They are no flows, or whoever reads them will say what is wrong.
            if is_one_way(first.column_names) or _has_no_replies(first):
                return cls(is_one_way=True)
            if len(first) >= _FEWEST_ROWS:
                return cls(is_shuffled=is_shuffled(normalise.readable_flows(first, len(first) // 2).record))
        return cls()


@dataclass(frozen=True)
class Connections:
    record: pa.Table  # Flow records.
    opening_rows: Array  # For each of those, the input's row that opened it.
    flow_of_row: Array  # For each of the input's rows, its flow record.

    @classmethod
    def from_flows(cls, record: pa.Table, flaws: Flaws, columns: list[str]) -> Self:
        """`record` has a row for each of the input's, which has these columns."""
        opener = np.arange(len(record))
        # A stream may go on in another sensor's format.
        flaws = Flaws(flaws.is_one_way and _may_be_one_way(columns), flaws.is_shuffled)
        if not flaws:
            return cls(record, opener, opener)
        if len(record) >= MAX_SORTED_FLOWS and is_shuffled(record.take(opener[:: len(record) // JUDGED_ROWS])):
            raise InputError(
                f"its flows are out of order, and over {MAX_SORTED_FLOWS:,} cannot be sorted here;"
                " sort them by time first, as with nfdump's -O tstart"
            )
        if flaws.is_one_way:
            has_flags = bool(_parts(columns) & {"flags", "flags_sent"})
            opener = pairing.openers(record, has_flags=has_flags)
            record = pairing.with_replies(record, opener, has_flags=has_flags)
        # nfdump sorts by the first packet. The other sensors write a flow when it ends.
        times_s = record["start_s"].to_numpy() + (0 if flaws.is_one_way else record["duration_s"].to_numpy())
        rows = np.flatnonzero(opener == np.arange(len(record)))
        rows = rows[np.argsort(times_s[rows], kind="stable")]
        position = np.empty(len(record), int)
        position[rows] = np.arange(len(rows))
        return cls(record.take(rows), rows, position[opener])


def is_one_way(columns: list[str]) -> bool:
    """Whether, in any table with these columns, replies may be rows of their own."""
    return _may_be_one_way(columns) and not _columns_back(columns)


def is_shuffled(record: pa.Table) -> bool:
    """For some hundred flows. Only those of one kind are compared, because each kind has its own time-out."""
    start_s = record["start_s"].to_numpy()
    is_pair = np.tri(len(record), k=-1, dtype=bool)
    for name in ("protocol", "service", "state"):
        kinds = cells.spellings(record[name]).index
        is_pair &= kinds[:, None] == kinds
    return _is_disordered(start_s, is_pair) and _is_disordered(start_s + record["duration_s"].to_numpy(), is_pair)


def _is_disordered(times_s: Array, is_pair: Array) -> bool:
    steps_s = (times_s[:, None] - times_s)[is_pair]
    for min_s, max_share in ((_JITTER_S, _SHUFFLED_SHARE), (0, _REVERSED_SHARE)):
        telling_s = steps_s[np.abs(steps_s) > min_s]
        if len(telling_s) >= max(_FEWEST_PAIRS, len(steps_s) // 10) and np.mean(telling_s < 0) > max_share:
            return True
    return False


def _has_no_replies(table: pa.Table) -> bool:
    """Exporters of one-way records often keep the columns for replies, and leave them at zero."""
    names = table.column_names
    sizes = (cells.numbers_and_text(table[name]).values for name in _columns_back(names))
    return _may_be_one_way(names) and not any((values > 0).any() for values in sizes)


def _may_be_one_way(columns: list[str]) -> bool:
    parts = _parts(columns)
    return recognise(columns) in (NFDUMP, FLOW_TABLE) and "start" in parts and not parts & {"state", "zeek_state"}


def _columns_back(columns: list[str]) -> list[str]:
    """Not nfdump's, which it prints whether the exporter fills them or not."""
    return [name for part, name in FLOW_TABLE.columns(columns).items() if part in ("packets_back", "bytes_back")]


def _parts(columns: list[str]) -> set[str]:
    sensor = recognise(columns)
    return set(sensor.columns(columns)) if sensor else set()

"""Finding and repairing the flaws of a flow log, so that a model gets two-way flows in the order of time."""

from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from fedids.errors import InputError
from fedids.flows import normalise, pairing
from fedids.flows.sensors import FLOW_TABLE, Field, recognise
from fedids.limits import MAX_SORTED_FLOWS
from fedids.parsing import cells
from fedids.types import Float64Array, IntArray

INSPECTED_ROWS = 256  # An input's flaws are decided from so many of its first rows.

_MIN_ROWS = 30
_MIN_PAIRS = 100
_MAX_PAIRS_PER_CLEAR_PAIR = 10
_JITTER_S = 30  # Sensors write flows of one kind in order, to within the period at which they check their time-outs.
_SHUFFLED_FRACTION = 0.3  # Of pairs of flows. A shuffle puts half of them in the wrong order.
_REVERSED_FRACTION = 0.9


@dataclass(frozen=True)
class Flaws:
    """What must be repaired in an input's flows. It is true if anything must.

    Attributes:
        is_one_way: Each direction of a connection is a record of its own.
        is_shuffled: The rows are shuffled or reversed.
    """

    is_one_way: bool = False
    is_shuffled: bool = False

    def __bool__(self) -> bool:
        return self.is_one_way or self.is_shuffled

    @classmethod
    def detect(cls, table: pa.Table) -> Self:
        """The flaws that the first rows of a sensor's table show. Pairing also sorts, so there is one at most."""
        first = table.slice(0, INSPECTED_ROWS)
        with suppress(InputError):  # They are no flows, or whoever reads them will say what is wrong.
            if is_one_way(first.column_names) or _has_no_replies(first):
                return cls(is_one_way=True)
            if len(first) >= _MIN_ROWS:
                record = normalise.readable_flows(first, max_bad_rows=len(first) // 2).record
                return cls(is_shuffled=_is_shuffled(record))
        return cls()


@dataclass(frozen=True)
class Connections:
    """An input's flows after their repair.

    Attributes:
        record: A flow record for each connection.
        opening_rows: For each connection, the input's row that opened it, of shape (connections,).
        flow_of_row: For each of the input's rows, its connection's position in `record`, of shape (rows,).
    """

    record: pa.Table
    opening_rows: IntArray
    flow_of_row: IntArray

    @classmethod
    def from_flows(cls, record: pa.Table, flaws: Flaws, columns: list[str]) -> Self:
        """Pair and sort flow records, as far as their flaws ask for it.

        Args:
            record: A flow record for each of the input's rows.
            flaws: What to repair.
            columns: The names of the input's own columns.

        Raises:
            InputError: The flows are out of order, and too many to sort.
        """
        all_rows = np.arange(len(record))
        # The flaws are those of a stream's first rows, and it may have gone on in another sensor's format.
        needs_pairing = flaws.is_one_way and _may_be_one_way(columns)
        if not needs_pairing and not flaws.is_shuffled:
            return cls(record, all_rows, all_rows)
        _check_sortable(record)

        # nfdump sorts by the first packet. The other sensors write a flow when it ends.
        if needs_pairing:
            has_flags = bool(_fields(columns) & {Field.FLAGS, Field.FLAGS_SENT})
            request_of = pairing.find_requests(record, has_flags=has_flags)
            record = pairing.merge_replies(record, request_of, has_flags=has_flags)
            times_s = record["start_s"].to_numpy()
        else:
            request_of = all_rows
            times_s = end_times_s(record)

        opening_rows = np.flatnonzero(request_of == all_rows)
        opening_rows = opening_rows[np.argsort(times_s[opening_rows], kind="stable")]
        position = np.empty(len(record), int)
        position[opening_rows] = np.arange(len(opening_rows))
        return cls(record.take(opening_rows), opening_rows, position[request_of])


def is_one_way(columns: list[str]) -> bool:
    """Whether, in any table with these columns, replies may be rows of their own."""
    return _may_be_one_way(columns) and not _reply_columns(columns)


def end_times_s(record: pa.Table) -> Float64Array:
    """The Unix time of each flow record's last packet, of shape (rows,)."""
    return np.asarray(record["start_s"].to_numpy() + record["duration_s"].to_numpy())


def _check_sortable(record: pa.Table) -> None:
    """A full buffer is only a part of its input, so sorting it cannot undo a shuffle of the whole."""
    if len(record) < MAX_SORTED_FLOWS:
        return
    evenly_spaced = np.arange(0, len(record), len(record) // INSPECTED_ROWS)
    if _is_shuffled(record.take(evenly_spaced)):
        raise InputError(
            f"its flows are out of order, and over {MAX_SORTED_FLOWS:,} cannot be sorted here;"
            " sort them by time first, as with nfdump's -O tstart"
        )


def _is_shuffled(record: pa.Table) -> bool:
    """Whether neither the starts nor the ends are in order. It compares all pairs, so give it some hundred flows."""
    is_compared = np.tri(len(record), k=-1, dtype=bool)  # Each row with those above it.
    # Only flows of one kind are compared, because each kind has its own time-out.
    for name in ("protocol", "service", "state"):
        kinds = cells.spellings(record[name]).index
        is_compared &= kinds[:, None] == kinds
    for times_s in (record["start_s"].to_numpy(), end_times_s(record)):
        steps_s = (times_s[:, None] - times_s)[is_compared]
        is_mixed = _often_steps_back(steps_s, min_step_s=_JITTER_S, max_fraction=_SHUFFLED_FRACTION)
        is_reversed = _often_steps_back(steps_s, min_step_s=0, max_fraction=_REVERSED_FRACTION)
        if not is_mixed and not is_reversed:
            return False
    return True


def _often_steps_back(steps_s: Float64Array, *, min_step_s: float, max_fraction: float) -> bool:
    """Whether enough steps are longer than `min_step_s`, and over `max_fraction` of those go back in time."""
    clear_steps_s = steps_s[np.abs(steps_s) > min_step_s]
    if len(clear_steps_s) < max(_MIN_PAIRS, len(steps_s) // _MAX_PAIRS_PER_CLEAR_PAIR):
        return False
    return bool(np.mean(clear_steps_s < 0) > max_fraction)


def _has_no_replies(table: pa.Table) -> bool:
    """Exporters of one-way records often keep the columns for replies, and leave them at zero."""
    if not _may_be_one_way(table.column_names):
        return False
    counters = (cells.numbers_and_text(table[name]).values for name in _reply_columns(table.column_names))
    return not any((counter > 0).any() for counter in counters)


def _may_be_one_way(columns: list[str]) -> bool:
    """Pairing needs times, and whatever knows a connection's state has seen both of its directions."""
    sensor = recognise(columns)
    if sensor is None or not sensor.may_be_one_way:
        return False
    fields = _fields(columns)
    return Field.START in fields and not fields & {Field.STATE, Field.ZEEK_STATE}


def _reply_columns(columns: list[str]) -> list[str]:
    """Only by a flow table's names. nfdump's say nothing: it prints them whether the exporter fills them or not."""
    names = FLOW_TABLE.columns(columns)
    return [names[field] for field in (Field.PACKETS_BACK, Field.BYTES_BACK) if field in names]


def _fields(columns: list[str]) -> Set[Field]:
    sensor = recognise(columns)
    return sensor.columns(columns).keys() if sensor else set()

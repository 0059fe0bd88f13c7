"""Features from a host's recent past. Their clock is the records' own times, so a replay equals the live run."""

import numpy as np
import pyarrow as pa

from fedids.features.host_history import History
from fedids.flows import flow_record
from fedids.types import Array

DEPTH = 16
_SIZES = 1 << 35
SUMMARY_PREFIX = "recent_"
COUNTS = ("recent_same_peer", "recent_same_port", "recent_same_size", "recent_unanswered")
NAMES = ("host_gap_s", "recent_4_span_s", "recent_16_span_s", "recent_peer_gap_s", *COUNTS)
# The counts of a flow without history. It is no gap, so a model's bins show whether it has learned from any.
NOT_COUNTED = -1


def unknown(rows: int) -> dict[str, Array]:
    """For flows whose order means nothing."""
    return {name: np.full(rows, NOT_COUNTED, np.int8) if name in COUNTS else np.full(rows, np.nan) for name in NAMES}


class TableContext:
    """How quickly an entity's rows follow each other."""

    def __init__(self) -> None:
        self.history = History(DEPTH, 1, np.float64)

    def features(self, hosts: Array, times_s: Array) -> dict[str, Array]:
        past = self.history.advance(hosts, times_s[:, None])
        return _pace(_ages_s(past.records, past.index.T, past.present.T, times_s))


class FlowContext:
    """A host's pace, and how much its last flows resemble this one."""

    def __init__(self) -> None:
        self.history = History(DEPTH, 3, np.float64)

    def features(self, hosts: Array, record: pa.Table) -> dict[str, Array]:
        start_s, port, size, packets_back = (
            record[name].to_numpy() for name in ("start_s", "destination_port", "ip_bytes_sent", "packets_back")
        )
        # Size, port and whether it was answered share one number, which keeps the host table and its journal small.
        stats = size.astype(np.int64) % _SIZES << 17 | port.astype(np.int64) << 1 | (packets_back == 0)
        peers = flow_record.identities(record["destination"])
        past = self.history.advance(hosts, np.column_stack([start_s, peers, stats]))
        index, present = np.ascontiguousarray(past.index.T, np.intp), np.ascontiguousarray(past.present.T)
        earlier = past.records[:, 2].astype(np.int64).take(index)
        differences = earlier ^ stats
        same_peer = (past.records[:, 1].copy().take(index) == peers) & present
        same_port = (differences & 0x1FFFE == 0) & present
        ages_s = _ages_s(past.records, index, present, start_s)
        counted = {
            "recent_same_peer": same_peer,
            "recent_same_port": same_port,
            "recent_same_size": (differences < 1 << 17) & present,
            "recent_unanswered": (earlier & 1 > 0) & present,
        }
        peer_gap_s = np.fmin.reduce(np.where(same_peer & same_port, ages_s, np.nan)).round(6)
        counts = {name: holds.view(np.int8).sum(axis=0, dtype=np.int8) for name, holds in counted.items()}
        return _pace(ages_s) | counts | {"recent_peer_gap_s": peer_gap_s}


def _ages_s(records: Array, index: Array, present: Array, times_s: Array) -> Array:
    """(depth, rows). A sensor writes a flow when it ends, so the one written before may have started later."""
    return np.where(present, np.abs(times_s - records[:, 0].copy().take(index)), np.nan)


def _pace(ages_s: Array) -> dict[str, Array]:
    # Rounding to microseconds removes the float error that differs between units of time.
    return {
        "host_gap_s": ages_s[-1].round(6),
        "recent_4_span_s": np.fmax.reduce(ages_s[-4:]).round(6),
        "recent_16_span_s": np.fmax.reduce(ages_s).round(6),
    }

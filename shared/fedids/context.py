"""Features from a host's recent past. Their clock is the records' own times, so a replay equals the live run."""

import numpy as np
import pyarrow as pa

from fedids import flows
from fedids.base import Array
from fedids.history import History, Past

DEPTH = 16
SUMMARY_PREFIX = "recent_"
NAMES = (
    *("host_gap_s", "recent_4_span_s", "recent_16_span_s", "recent_peer_gap_s"),
    *("recent_same_peer", "recent_same_port", "recent_same_size", "recent_unanswered"),
)


class TableContext:
    """How quickly an entity's rows follow each other."""

    def __init__(self) -> None:
        self.history = History(DEPTH, 1, np.float64)

    def features(self, hosts: Array, times_s: Array) -> dict[str, Array]:
        past = self.history.advance(hosts, times_s[:, None])
        return _pace(_ages_s(past, times_s))


class FlowContext:
    """A host's pace, and how much its last flows resemble this one."""

    def __init__(self) -> None:
        self.history = History(DEPTH, 5, np.float64)

    def features(self, hosts: Array, record: pa.Table) -> dict[str, Array]:
        start_s, port, size, packets_back = (
            record[name].to_numpy() for name in ("start_s", "destination_port", "ip_bytes_sent", "packets_back")
        )
        fields = [start_s, flows.identities(record["destination"]), port, size, packets_back == 0]
        past = self.history.advance(hosts, np.column_stack(fields))
        same_peer, same_port, same_size = (
            (past.records[:, field][past.index] == fields[field][:, None]) & past.present for field in (1, 2, 3)
        )
        unanswered = (past.records[:, 4][past.index] > 0) & past.present
        ages_s = _ages_s(past, start_s)
        return _pace(ages_s) | {
            "recent_same_peer": same_peer.sum(axis=1),
            "recent_same_port": same_port.sum(axis=1),
            "recent_same_size": same_size.sum(axis=1),
            "recent_unanswered": unanswered.sum(axis=1),
            "recent_peer_gap_s": np.fmin.reduce(np.where(same_peer & same_port, ages_s, np.nan), axis=1),
        }


def _ages_s(past: Past, times_s: Array) -> Array:
    # A sensor writes a flow when it ends, so the one written before may have started later.
    # Rounding to microseconds removes the float error that differs between units of time.
    return np.where(past.present, np.abs(times_s[:, None] - past.records[:, 0][past.index]).round(6), np.nan)


def _pace(ages_s: Array) -> dict[str, Array]:
    return {
        "host_gap_s": ages_s[:, -1],
        "recent_4_span_s": np.fmax.reduce(ages_s[:, -4:], axis=1),
        "recent_16_span_s": np.fmax.reduce(ages_s, axis=1),
    }

"""Version 1's features from the last 16 records of a host.

Their clock is the records' own times, so a replay gives the same values as the live run.

The detector stores the windows' histories, so the layout of a remembered record is a stored format. Arrays over a
window have the shape (DEPTH, rows), with the oldest record first, because numpy reduces fastest over the first axis.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedids.features.declaration import SECONDS, Feature, FeatureValues, HostWindow, Unit, WindowFeature
from fedids.features.host_history import History, Past, host_identities
from fedids.types import BoolArray, Float64Array, IntArray

DEPTH = 16
_SHORT_DEPTH = 4
_TIME_DECIMALS = 6  # Rounding to microseconds removes the float error that differs between units of time.
# The counts of a flow without history. It is not a missing value, so a model's bins show whether it learned from any.
_NOT_COUNTED = -1


def _summary_of_times(name: str, description: str) -> WindowFeature:
    return WindowFeature(name=name, description=description, unit=SECONDS, is_summary=True)


def _count(name: str, description: str) -> WindowFeature:
    unit = Unit(f"of the host's last {DEPTH} flows", is_whole=True)
    return WindowFeature(name=name, description=description, unit=unit, is_summary=True, without_history=_NOT_COUNTED)


HOST_GAP = WindowFeature(name="host_gap_s", description="time since the host's last record", unit=SECONDS)
SHORT_SPAN = _summary_of_times("recent_4_span_s", "time for the host's last 4 records")
LONG_SPAN = _summary_of_times("recent_16_span_s", "time for the host's last 16 records")
PEER_GAP = _summary_of_times("recent_peer_gap_s", "time since its last flow to this peer and port")
SAME_PEER = _count("recent_same_peer", "flows to the same peer")
SAME_PORT = _count("recent_same_port", "flows to the same port")
SAME_SIZE = _count("recent_same_size", "flows of the same size")
UNANSWERED = _count("recent_unanswered", "unanswered flows")


class _Field(IntEnum):
    """The float64 columns of a remembered record. A table's rows have only the first."""

    TIME_S = 0
    PEER = 1  # The identity of the flow's destination.
    SHAPE = 2  # The bit fields below.


class _BitField(NamedTuple):
    """A run of bits within a whole number."""

    lowest_bit: int
    width: int

    def encode(self, values: Float64Array | BoolArray) -> NDArray[np.int64]:
        """Move values into this field. Those that do not fit wrap around."""
        return (values.astype(np.int64) & self._max_value) << self.lowest_bit

    def decode(self, numbers: NDArray[np.int64]) -> IntArray:
        """This field's values, in the narrowest type that holds them, which is the fastest to compare."""
        values = (numbers >> self.lowest_bit) & self._max_value
        return values.astype(np.min_scalar_type(self._max_value))

    @property
    def _max_value(self) -> int:
        return (1 << self.width) - 1


# Three properties of a flow share one number, which keeps the history small in memory and on disk. They take 52 bits,
# which a float64 holds exactly.
#
#   bit 51                17 16                 1       0
#      |    IP bytes sent   |  destination port  | unanswered |
_UNANSWERED_BIT = _BitField(lowest_bit=0, width=1)
_PORT_BITS = _BitField(lowest_bit=1, width=16)
_SIZE_BITS = _BitField(lowest_bit=17, width=35)


class TableWindow(HostWindow):
    """How quickly an entity's rows follow each other."""

    history_name = "context"
    features = (HOST_GAP, SHORT_SPAN, LONG_SPAN)

    def __init__(self) -> None:
        self.history = History(DEPTH, width=1, dtype=np.float64)

    def advance(self, records: pa.Table, hosts: Float64Array, times_s: Float64Array) -> dict[Feature, FeatureValues]:
        """See `HostWindow.advance`."""
        earlier = _EarlierRecords(self.history.advance(hosts, times_s[:, None]))
        return _timing_features(earlier.ages_s(times_s))


class FlowWindow(HostWindow):
    """How quickly a host's flows follow each other, and how many of the earlier ones resemble each new one."""

    history_name = "context"
    features = (HOST_GAP, SHORT_SPAN, LONG_SPAN, SAME_PEER, SAME_PORT, SAME_SIZE, UNANSWERED, PEER_GAP)

    def __init__(self) -> None:
        self.history = History(DEPTH, width=len(_Field), dtype=np.float64)

    def advance(self, records: pa.Table, hosts: Float64Array, times_s: Float64Array) -> dict[Feature, FeatureValues]:
        """See `HostWindow.advance`."""
        peers = host_identities(records["destination"])
        shapes = _flow_shapes(records)
        fields = {_Field.TIME_S: times_s, _Field.PEER: peers, _Field.SHAPE: shapes}
        earlier = _EarlierRecords(self.history.advance(hosts, np.column_stack([fields[field] for field in _Field])))

        is_same_peer = earlier.present & (earlier.values(_Field.PEER) == peers)
        is_same_port = earlier.present & (earlier.bits(_PORT_BITS) == _PORT_BITS.decode(shapes))
        is_same_size = earlier.present & (earlier.bits(_SIZE_BITS) == _SIZE_BITS.decode(shapes))
        is_unanswered = earlier.present & (earlier.bits(_UNANSWERED_BIT) == 1)

        ages_s = earlier.ages_s(times_s)
        peer_ages_s = np.where(is_same_peer & is_same_port, ages_s, np.nan)
        return {
            **_timing_features(ages_s),
            SAME_PEER: _count_in_window(is_same_peer),
            SAME_PORT: _count_in_window(is_same_port),
            SAME_SIZE: _count_in_window(is_same_size),
            UNANSWERED: _count_in_window(is_unanswered),
            PEER_GAP: np.fmin.reduce(peer_ages_s).round(_TIME_DECIMALS),
        }


class _EarlierRecords:
    """The window before each row of a batch, as (DEPTH, rows) arrays. Values mean nothing where `present` is false."""

    def __init__(self, past: Past[np.float64]) -> None:
        self._records = past.records
        self._index = np.ascontiguousarray(past.index.T, np.intp)
        self.present = np.ascontiguousarray(past.present.T)

    def values(self, field: _Field) -> Float64Array:
        contiguous = self._records[:, field].copy()  # `take` is much faster on it.
        return contiguous.take(self._index)

    def bits(self, bit_field: _BitField) -> IntArray:
        shapes = self._records[:, _Field.SHAPE].astype(np.int64)
        return bit_field.decode(shapes).take(self._index)

    def ages_s(self, times_s: Float64Array) -> Float64Array:
        """How far in time each earlier record is from its row, or NaN where there is none."""
        # A sensor writes a flow when it ends, so the one written before may have started later.
        distances_s = np.abs(times_s - self.values(_Field.TIME_S))
        return np.where(self.present, distances_s, np.nan)


def _flow_shapes(flows: pa.Table) -> NDArray[np.int64]:
    size = _SIZE_BITS.encode(flows["ip_bytes_sent"].to_numpy())
    port = _PORT_BITS.encode(flows["destination_port"].to_numpy())
    unanswered = _UNANSWERED_BIT.encode(flows["packets_back"].to_numpy() == 0)
    return size | port | unanswered


def _count_in_window(holds: BoolArray) -> NDArray[np.int8]:
    counts: NDArray[np.int8] = holds.view(np.int8).sum(axis=0, dtype=np.int8)
    return counts


def _timing_features(ages_s: Float64Array) -> dict[Feature, FeatureValues]:
    return {
        HOST_GAP: ages_s[-1].round(_TIME_DECIMALS),
        SHORT_SPAN: np.fmax.reduce(ages_s[-_SHORT_DEPTH:]).round(_TIME_DECIMALS),
        LONG_SPAN: np.fmax.reduce(ages_s).round(_TIME_DECIMALS),
    }

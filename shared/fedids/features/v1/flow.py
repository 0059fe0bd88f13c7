"""Version 1's features of a single flow. "Sent" is by the flow's source, and "back" by its destination."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedids.features.declaration import BYTES, COUNT, NO_UNIT, SECONDS, FlowFeature, Unit
from fedids.flows import tcp
from fedids.types import Float64Array

_FIRST_REGISTERED_PORT = 1024
_FIRST_DYNAMIC_PORT = 49152
_TCP_FLAGS = {"syn": tcp.SYN, "ack": tcp.ACK, "fin": tcp.FIN, "rst": tcp.RST}
_DIRECTION_WORDS = {"sent": "sent", "back": "received"}


def _field(name: str, description: str, unit: Unit) -> FlowFeature:
    """A field of the flow record, as it is."""
    return FlowFeature(name=name, description=description, unit=unit, compute=lambda flows: flows[name])


def _mean_packet_size(direction: str) -> FlowFeature:
    def compute(flows: pa.Table) -> Float64Array:
        ip_bytes: Float64Array = flows[f"ip_bytes_{direction}"].to_numpy()
        packets: Float64Array = flows[f"packets_{direction}"].to_numpy()
        return ip_bytes / np.maximum(packets, 1)

    return FlowFeature(
        name=f"bytes_a_packet_{direction}",
        description=f"mean size of a packet {_DIRECTION_WORDS[direction]}",
        unit=BYTES,
        compute=compute,
    )


def _tcp_flag(flag: str, direction: str) -> FlowFeature:
    def compute(flows: pa.Table) -> NDArray[np.int8]:
        flags: NDArray[np.uint8] = flows[f"flags_{direction}"].to_numpy()
        is_set = (flags & _TCP_FLAGS[flag]) > 0
        return is_set.view(np.int8)

    return FlowFeature(
        name=f"{flag}_{direction}",
        description=f"{flag.upper()} {_DIRECTION_WORDS[direction]}",
        unit=NO_UNIT,
        value_names=("no", "yes"),
        compute=compute,
    )


def _port_range(flows: pa.Table) -> NDArray[np.int8]:
    port: Float64Array = flows["destination_port"].to_numpy()
    return (port >= _FIRST_REGISTERED_PORT).view(np.int8) + (port >= _FIRST_DYNAMIC_PORT).view(np.int8)


FEATURES = (
    _field("duration_s", "duration", SECONDS),
    _field("packets_sent", "packets sent", COUNT),
    _field("packets_back", "packets received", COUNT),
    _field("ip_bytes_sent", "data sent", BYTES),
    _field("ip_bytes_back", "data received", BYTES),
    _mean_packet_size("sent"),
    *(_tcp_flag(flag, "sent") for flag in _TCP_FLAGS),
    _mean_packet_size("back"),
    *(_tcp_flag(flag, "back") for flag in _TCP_FLAGS),
    # A model sees only the port's range, because the next botnet picks another port.
    FlowFeature(
        name="port_range",
        description="range of the destination port",
        unit=NO_UNIT,
        value_names=("well known", "registered", "dynamic"),
        compute=_port_range,
    ),
    _field("protocol", "protocol", NO_UNIT),
    _field("service", "service", NO_UNIT),
    _field("state", "connection state", NO_UNIT),
)

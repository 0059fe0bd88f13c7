"""The flow record: what is known of one connection, whichever sensor saw it."""

import numpy as np
import pyarrow as pa

from fedids.flows import tcp
from fedids.parsing import cells
from fedids.types import Array

COUNTERS = ("packets_sent", "packets_back", "ip_bytes_sent", "ip_bytes_back")
# Protocol, service and state are in Zeek's words. ICMP has its type and code as ports.
SCHEMA = pa.schema(
    dict.fromkeys(("start_s", "duration_s", "source_port", "destination_port", *COUNTERS), pa.float64())
    | dict.fromkeys(("source", "destination", "protocol", "service", "state"), pa.string())
    | dict.fromkeys(("flags_sent", "flags_back"), pa.uint8()),
    metadata={"record": "flow"},
)
PROTOCOL_NUMBERS = {"icmp": 1, "igmp": 2, "tcp": 6, "udp": 17, "gre": 47, "esp": 50, "sctp": 132}
PORT_RANGES = ("well known", "registered", "dynamic")
_FLAGS = {"syn": tcp.SYN, "ack": tcp.ACK, "fin": tcp.FIN, "rst": tcp.RST}


def features(record: pa.Table) -> dict[str, Array | pa.ChunkedArray]:
    """What a model may see of one flow. The port gives only its range: the next botnet picks another."""
    own = {name: record[name].to_numpy() for name in ("duration_s", *COUNTERS)}
    for way in ("sent", "back"):
        own[f"bytes_a_packet_{way}"] = own[f"ip_bytes_{way}"] / np.maximum(own[f"packets_{way}"], 1)
        flags = record[f"flags_{way}"].to_numpy()
        own |= {f"{name}_{way}": (flags & bit > 0).view(np.int8) for name, bit in _FLAGS.items()}
    port = record["destination_port"].to_numpy()
    own["port_range"] = (port >= 1024).view(np.int8) + (port >= 49152)
    return own | {name: record[name] for name in ("protocol", "service", "state")}


def identities(addresses: pa.ChunkedArray) -> Array:
    return cells.spellings(addresses).hashes()

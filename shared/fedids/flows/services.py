"""A flow's service as one name, which is Zeek's where Zeek has one. An unknown service is the empty string."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedids.flows import tcp
from fedids.parsing import cells
from fedids.types import BoolArray, Float64Array, UInt8Array

_ZEEK_NAMES = {
    "tls": "ssl",
    "dnp3": "dnp3_tcp",
    "krb5": "krb",
    "http2": "http",
    "spicy_iec104": "iec104",
    "opcua-binary": "opcua",
    "opcua_binary": "opcua",
    "failed": "",
    "unknown": "",
}
# Services that only carry another, or are carried by it, from the most informative to the least.
_AUXILIARY = ("dce_rpc", "cip", "cotp", "websocket", "krb", "ntlm", "gssapi", "ssl")
_SERVICE_AT_PORT = {
    21: "ftp",
    22: "ssh",
    25: "smtp",
    53: "dns",
    67: "dhcp",
    80: "http",
    123: "ntp",
    137: "dns",  # Zeek reads NetBIOS names, mDNS and LLMNR as DNS.
    161: "snmp",
    443: "ssl",
    502: "modbus",
    1883: "mqtt",
    2404: "iec104",
    4840: "opcua",
    5353: "dns",
    5355: "dns",
    6667: "irc",
    8883: "ssl",
    20000: "dnp3_tcp",
    44818: "enip",
    47808: "bacnet",
}
PORTS = tuple(_SERVICE_AT_PORT)


def from_names(column: pa.ChunkedArray) -> pa.Array:
    """Each flow's main service, from a sensor that recognises services by their payload."""
    return cells.categories(column).map_values(_main_service)


def from_ports(ports: Float64Array, is_tcp: BoolArray, flags_sent: UInt8Array) -> pa.Array:
    """Guess each flow's service from its destination port. All arguments have the shape (rows,).

    As in Zeek, a TCP connection that was never opened has no service.
    """
    is_open = ~is_tcp | tcp.has(flags_sent, tcp.ACK)
    open_ports = pa.array(np.where(is_open, ports, 0))
    positions = pc.index_in(open_ports, pa.array(PORTS, pa.float64()))
    return pc.fill_null(pa.array(_SERVICE_AT_PORT.values()).take(positions), "")


def _main_service(written: str) -> str:
    """Zeek lists all that it found, in any order, as in `quic,ssl`. A minus marks one that it has since ruled out."""
    listed = [name.strip() for name in written.split(",")]
    names = [_ZEEK_NAMES.get(name, name) for name in listed if not name.startswith("-")]
    return min(filter(None, names), key=_rank, default="")


def _rank(name: str) -> tuple[int, str]:
    """Lower is more informative. The name breaks ties, so that the order in the list does not matter."""
    position = _AUXILIARY.index(name) if name in _AUXILIARY else -1
    return position, name

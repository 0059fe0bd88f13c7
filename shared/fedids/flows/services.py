"""A flow's service as one word, which is Zeek's where it has one."""

import pyarrow as pa
import pyarrow.compute as pc

from fedids.flows import tcp
from fedids.parsing import cells
from fedids.types import Array

_RENAMED = {
    "tls": "ssl", "dnp3": "dnp3_tcp", "krb5": "krb", "http2": "http", "failed": "", "unknown": "",
    "spicy_iec104": "iec104", "opcua-binary": "opcua", "opcua_binary": "opcua",
}  # fmt: skip
# What only carries another service, or is carried by it, from the most telling to the least.
_AUXILIARY = ("dce_rpc", "cip", "cotp", "websocket", "krb", "ntlm", "gssapi", "ssl")
_AT_PORT = {
    21: "ftp", 22: "ssh", 25: "smtp", 53: "dns", 67: "dhcp", 80: "http", 123: "ntp", 137: "dns", 161: "snmp",
    443: "ssl", 502: "modbus", 1883: "mqtt", 2404: "iec104", 4840: "opcua", 5353: "dns", 5355: "dns", 6667: "irc",
    8883: "ssl", 20000: "dnp3_tcp", 44818: "enip", 47808: "bacnet",
}  # fmt: skip
PORTS = tuple(_AT_PORT)


def named(column: pa.ChunkedArray) -> pa.Array:
    return cells.categories(column).map_values(_main)


def by_port(ports: Array, is_tcp: Array, flags_sent: Array) -> pa.Array:
    """For sensors that do not look at payloads. As in Zeek, a connection that was never opened has no service."""
    is_open = ~is_tcp | (flags_sent & tcp.ACK > 0)
    known = pc.index_in(pa.array(ports * is_open), pa.array(_AT_PORT, pa.float64()))
    return pc.fill_null(pa.array(_AT_PORT.values()).take(known), "")


def _main(written: str) -> str:
    """Zeek lists all that it found, in any order, as in `quic,ssl`. A minus marks one that it has since ruled out."""
    names = [_RENAMED.get(name, name) for name in map(str.strip, written.split(",")) if not name.startswith("-")]
    return min(filter(None, names), key=_rank, default="")


def _rank(name: str) -> tuple[int, str]:
    return _AUXILIARY.index(name) if name in _AUXILIARY else -1, name

"""Any sensor's rows into the flow record."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedids import cells, flows, tcp, times
from fedids.base import Array
from fedids.errors import BadRowsError, InputError
from fedids.sensor_columns import ARGUS, NFDUMP, Sensor, recognise

NO_FLOWS = "it holds no flows: it is not a Zeek conn log, Suricata EVE, nfdump, Argus or a flow table with addresses"
_PROTOCOLS = {str(number): name for name, number in flows.PROTOCOL_NUMBERS.items()}
_PROTOCOLS |= dict.fromkeys(("58", "icmp6", "icmpv6", "ipv6-icmp"), "icmp")
_SERVICES = {"tls": "ssl", "dnp3": "dnp3_tcp", "krb5": "krb", "http2": "http", "failed": "", "unknown": ""}
_SERVICE_AT_PORT = {
    21: "ftp", 22: "ssh", 25: "smtp", 53: "dns", 67: "dhcp", 80: "http", 123: "ntp", 137: "dns", 161: "snmp",
    443: "ssl", 502: "modbus", 1883: "mqtt", 5353: "dns", 5355: "dns", 6667: "irc", 8883: "ssl", 20000: "dnp3_tcp",
}  # fmt: skip
_WRAP_MS = 4_294_967  # nProbe's 32-bit microseconds wrap here, where a flow's ends were taken in the wrong order.
_LATEST_S = 2**34
_MOST = 1e15
_LONGEST_ADDRESS = 100


def to_flows(table: pa.Table) -> pa.Table:
    if table.schema.equals(flows.SCHEMA, check_metadata=True):
        return table
    if (sensor := recognise(table.column_names)) is None:
        raise InputError(NO_FLOWS)
    return _Rows(table, sensor).flows()


class _Rows:
    def __init__(self, table: pa.Table, sensor: Sensor) -> None:
        self._sensor, self._names, self._count = sensor, sensor.columns(set(table.column_names)), len(table)
        self._parts = {part: table[name] for part, name in self._names.items()}
        written = cells.words(self._parts["protocol"])
        self._protocols = cells.Words([_PROTOCOLS.get(word, word) for word in written.values], written.index)
        self._is_tcp = self._protocols.among(["tcp"])

    def flows(self) -> pa.Table:
        start_s, counters, (source_port, destination_port) = self._start_s(), self._counters(), self._ports()
        sent, back = (way * self._is_tcp for way in self._flags(counters["packets_sent"], counters["packets_back"]))
        if "zeek_state" in self._parts:
            state = self._parts["zeek_state"].cast(pa.string())
        else:
            state = tcp.states(sent, back, self._is_tcp, self._protocols.among(["udp"]), counters["packets_back"] > 0)
        if "service" in self._parts:
            service = cells.words(self._parts["service"]).mapped(cells.renamed(_SERVICES))
        else:
            service = _service_by_port(destination_port * (~self._is_tcp | (sent & tcp.ACK > 0)))
        columns = counters | {
            "start_s": start_s,
            "duration_s": self._duration_s(start_s).round(6),  # Zeek's JSON has digits that its tabs do not.
            "source": self._address("source"),
            "destination": self._address("destination"),
            "source_port": source_port,
            "destination_port": destination_port,
            "protocol": self._protocols.mapped(str),
            "service": service,
            "state": state,
            "flags_sent": sent,
            "flags_back": back,
        }
        return pa.table(columns, flows.SCHEMA)

    def _number(self, part: str) -> Array:
        """Sensors leave what is zero unset."""
        if part not in self._parts:
            return np.zeros(self._count)
        values, text = cells.numbers_and_text(self._parts[part])
        cells.refuse(self._parts[part], text, self._names[part], "numbers")
        return np.asarray(np.fmin(np.fmax(values, 0), _MOST))

    def _address(self, part: str) -> pa.ChunkedArray:
        addresses = pc.ascii_lower(pc.ascii_trim_whitespace(self._parts[part].cast(pa.string())))
        lengths = pc.fill_null(pc.binary_length(addresses), 0).to_numpy()
        if (is_bad := (lengths == 0) | (lengths > _LONGEST_ADDRESS)).any():
            raise BadRowsError(f"a flow has no address in {self._names[part]!r}", is_bad)
        return addresses

    def _start_s(self) -> Array:
        if "start" not in self._parts:
            return np.full(self._count, np.nan)
        start_s = times.seconds(self._parts["start"], self._names["start"])
        if (is_bad := ~((start_s > -times.DAY_S) & (start_s < _LATEST_S))).any():
            raise BadRowsError(f"a flow has no possible time in {self._names['start']!r}", is_bad)
        return start_s

    def _duration_s(self, start_s: Array) -> Array:
        if "end" in self._parts:
            return np.asarray(np.fmax(times.seconds(self._parts["end"], self._names["end"]) - start_s, 0))
        if "duration_ms" in self._parts:
            ms = self._number("duration_ms")
            return np.asarray(np.where((ms > 0.95 * _WRAP_MS) & (ms <= _WRAP_MS), _WRAP_MS - ms, ms) / 1e3)
        return self._number("duration")

    def _counters(self) -> dict[str, Array]:
        sent, back, packets_sent, packets_back = map(
            self._number, ("bytes_sent", "bytes_back", "packets_sent", "packets_back")
        )
        if "bytes" in self._parts:
            back = np.maximum(self._number("bytes") - sent, 0)
        if "packets" in self._parts:
            packets = self._number("packets")
            if "packets_sent" not in self._parts:
                packets_sent = np.clip(np.ceil(packets * sent / np.maximum(sent + back, 1)), 0, packets - (back > 0))
            packets_sent = np.maximum(packets_sent, 0)
            packets_back = np.maximum(packets - packets_sent, 0)
        return {
            "packets_sent": packets_sent,
            "packets_back": packets_back,
            "ip_bytes_sent": np.maximum(sent - self._sensor.link_header_bytes * packets_sent, 0),
            "ip_bytes_back": np.maximum(back - self._sensor.link_header_bytes * packets_back, 0),
        }

    def _ports(self) -> tuple[Array, Array]:
        source, destination = self._port("source_port"), self._port("destination_port")
        if (is_icmp := self._protocols.among(["icmp"])).any():
            kind, code = self._icmp(source, destination)
            source, destination = np.where(is_icmp, kind, source), np.where(is_icmp, code, destination)
        return np.floor(source), np.floor(destination)

    def _port(self, part: str) -> Array:
        if self._sensor is ARGUS and part in self._parts and (names := cells.numbers_and_text(self._parts[part])[1]):
            cause = f"{names[0][:60]!r} is no port number; run ra with -n"
            raise BadRowsError(cause, cells.spellings(self._parts[part]).among(names))
        return np.asarray(np.minimum(self._number(part), 65535))

    def _icmp(self, source: Array, destination: Array) -> tuple[Array, Array]:
        """The type and the code."""
        if "icmp_type" in self._parts:
            return self._port("icmp_type"), self._port("icmp_code")
        if self._sensor is ARGUS:  # The other port is the code in older releases, and an identifier in newer ones.
            return source % 256, np.where(source > 255, source // 256, destination * (destination < 16))
        if self._sensor is NFDUMP and "destination_port" in self._parts:
            written = cells.spellings(self._parts["destination_port"])
            is_dotted = written.among(value for value in written.values if "." in value)
            codes = cells.numbers_and_text(pa.chunked_array([written.mapped(lambda value: value.partition(".")[2])]))[0]
            packed = np.divmod(destination, 256)
            return np.where(is_dotted, destination, packed[0]), np.where(is_dotted, np.fmin(codes, 255), packed[1])
        return source, destination

    def _flags(self, packets_sent: Array, packets_back: Array) -> tuple[Array, Array]:
        parts, base = self._parts, self._sensor.flag_base
        if "history" in parts:
            return tcp.from_history(parts["history"])
        if "flags_sent" in parts and "flags_back" in parts:
            sent, back = tcp.from_field(parts["flags_sent"], base), tcp.from_field(parts["flags_back"], base)
        elif "flags" in parts:  # Of both ways together.
            sent = tcp.from_field(parts["flags"], base)
            is_refused = (packets_back > 0) & (sent & tcp.RST > 0) & (packets_sent == packets_back) & (packets_sent < 2)
            sent, back = np.where(is_refused, tcp.SYN, sent), np.where(is_refused, tcp.RST, sent * (packets_back > 0))
        elif state := next((part for part in ("zeek_state", "state") if part in parts), None):
            sent, back = tcp.from_state(parts[state])
        else:
            sent, back = tcp.guessed(packets_sent, packets_back)
        # Zeek does not count the ACK that comes with a refusal.
        return sent.astype(np.uint8), np.where(back == tcp.RST | tcp.ACK, tcp.RST, back).astype(np.uint8)


def _service_by_port(ports: Array) -> pa.Array:
    """For sensors that do not look at payloads."""
    known = pc.index_in(pa.array(ports), pa.array(_SERVICE_AT_PORT, pa.float64()))
    return pc.fill_null(pa.array(_SERVICE_AT_PORT.values()).take(known), "")

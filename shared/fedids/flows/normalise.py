"""Any sensor's rows into the flow record."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedids.errors import BadRowsError, InputError
from fedids.flows import flow_record, icmp, services, tcp
from fedids.flows.sensors import ARGUS, FLOW_TABLE, NFDUMP, NO_FLOWS, RA_COMMAND, ZEEK, flow_schema_problem, recognise
from fedids.parsing import cells, times
from fedids.types import Array

_PROTOCOLS = {str(number): name for name, number in flow_record.PROTOCOL_NUMBERS.items()}
_PROTOCOLS |= dict.fromkeys(("58", "icmp6", "icmpv6", "ipv6-icmp"), "icmp")
_PROTOCOLS |= dict.fromkeys(("rtp", "rtcp", "udt"), "udp")  # Argus names what it finds inside UDP.
# Where a flow's ends were taken in the wrong order, its duration lies just below the end of a 32-bit counter.
_WRAP_S = 2**32 / 1e3
_NPROBE_WRAP_S = 4_294.967  # It counts microseconds.
_NEAR_WRAP = 0.95
_SMALLEST_PACKET_BYTES = 40
_LATEST_S = 2**34
_MOST = 1e15
_LONGEST_ADDRESS = 100


@dataclass(frozen=True)
class ReadFlows:
    record: pa.Table
    is_bad: Array  # Which of the table's rows have no flow in the record.
    wrapped: int  # How many flows were repaired.


def is_record(table: pa.Table) -> bool:
    return bool(table.schema.equals(flow_record.SCHEMA, check_metadata=True))


def to_flows(table: pa.Table) -> pa.Table:
    """One flow record for each row."""
    return table if is_record(table) else _Rows(table).flows()


def readable_flows(table: pa.Table, max_bad_rows: int) -> ReadFlows:
    is_bad = np.zeros(len(table), bool)
    while True:
        try:
            rows = _Rows(table)
            return ReadFlows(rows.flows(), is_bad, int(rows.is_wrapped.sum()))
        except BadRowsError as error:
            is_bad[~is_bad] = error.is_bad
            if is_bad.sum() > max_bad_rows:
                raise
            table = table.filter(~error.is_bad)


class _Rows:
    def __init__(self, table: pa.Table) -> None:
        sensor, reason = recognise(table.column_names), flow_schema_problem(table.column_names)
        if reason or sensor is None:
            raise InputError(reason or NO_FLOWS)
        self._sensor, self._names, self._count = sensor, sensor.columns(set(table.column_names)), len(table)
        self._parts = {part: table[name] for part, name in self._names.items()}
        written = cells.categories(self._protocol())
        self._protocols = cells.DictionaryColumn([_PROTOCOLS.get(word, word) for word in written.values], written.index)
        self._is_tcp = self._protocols.isin(["tcp"])
        self.is_wrapped = np.zeros(len(table), bool)

    def flows(self) -> pa.Table:
        start_s, counters, (source_port, destination_port) = self._start_s(), self._counters(), self._ports()
        sent, back = (way * self._is_tcp for way in self._flags(counters))
        if "zeek_state" in self._parts:
            state = self._parts["zeek_state"].cast(pa.string())
        else:
            state = tcp.states(sent, back, self._is_tcp, self._protocols.isin(["udp"]), counters["packets_back"] > 0)
        if "service" in self._parts:
            service = services.named(self._parts["service"])
        else:
            service = services.by_port(destination_port, self._is_tcp, sent)
        columns = counters | {
            "start_s": start_s,
            "duration_s": self._duration_s(start_s).round(6),  # Zeek's JSON has digits that its tabs do not.
            "source": self._address("source"),
            "destination": self._address("destination"),
            "source_port": source_port,
            "destination_port": destination_port,
            "protocol": self._protocols.map_values(str),
            "service": service,
            "state": state,
            "flags_sent": sent,
            "flags_back": back,
        }
        return pa.table(columns, flow_record.SCHEMA)

    def _number(self, part: str) -> Array:
        """Sensors leave what is zero unset."""
        if part not in self._parts:
            return np.zeros(self._count)
        values, text = cells.numbers_and_text(self._parts[part])
        cells.reject_non_numbers(self._parts[part], text, self._names[part])
        return np.asarray(np.fmin(np.fmax(values, 0), _MOST))

    def _address(self, part: str) -> pa.ChunkedArray:
        addresses = pc.ascii_lower(pc.ascii_trim_whitespace(self._parts[part].cast(pa.string())))
        lengths = pc.fill_null(pc.binary_length(addresses), 0).to_numpy()
        if (is_bad := (lengths == 0) | (lengths > _LONGEST_ADDRESS)).any():
            raise BadRowsError(f"a flow has no address in {self._names[part]!r}", is_bad)
        return addresses

    def _protocol(self) -> pa.ChunkedArray:
        """Zeek has names for three protocols, and since release 7.1 the numbers of the others."""
        names = self._parts["protocol"].cast(pa.string())
        is_unnamed = pc.equal(names, "unknown_transport")
        if "protocol_number" not in self._parts or not pc.any(is_unnamed).as_py():
            return names
        return pc.if_else(is_unnamed, pc.coalesce(self._parts["protocol_number"].cast(pa.string()), names), names)

    def _times_s(self, part: str) -> Array:
        try:
            return times.to_unix_seconds(self._parts[part], self._names[part])
        except BadRowsError as error:
            if self._sensor is ARGUS:
                raise BadRowsError(f"{error}; for Argus, use `{RA_COMMAND}`", error.is_bad) from error
            raise

    def _start_s(self) -> Array:
        if "start" not in self._parts:
            return np.full(self._count, np.nan)
        start_s = self._times_s("start")
        if (is_bad := ~((start_s > -times.DAY_S) & (start_s < _LATEST_S))).any():
            raise BadRowsError(f"a flow has no possible time in {self._names['start']!r}", is_bad)
        return start_s

    def _duration_s(self, start_s: Array) -> Array:
        if "duration_ms" in self._parts:
            duration_s = self._unwrapped(self._number("duration_ms") / 1e3, _NPROBE_WRAP_S)
        elif "duration" in self._parts:
            duration_s = self._number("duration")
        else:
            duration_s = np.fmax(self._times_s("end") - start_s, 0)
        return self._unwrapped(duration_s, _WRAP_S) if self._sensor in (NFDUMP, FLOW_TABLE) else duration_s

    def _unwrapped(self, duration_s: Array, wrap_s: float) -> Array:
        is_wrapped = (duration_s > _NEAR_WRAP * wrap_s) & (duration_s <= wrap_s)
        self.is_wrapped |= is_wrapped
        return np.where(is_wrapped, wrap_s - duration_s, duration_s)

    def _possible(self, packets: Array, sizes: Array) -> Array:
        """A counter that ran below zero gives billions of packets. It becomes the most that the bytes could hold."""
        is_wrapped = (packets >= 2**31) & (packets > sizes)
        self.is_wrapped |= is_wrapped
        return np.where(is_wrapped, np.ceil(sizes / _SMALLEST_PACKET_BYTES), packets)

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
        packets_sent, packets_back = self._possible(packets_sent, sent), self._possible(packets_back, back)
        return {
            "packets_sent": packets_sent,
            "packets_back": packets_back,
            "ip_bytes_sent": np.maximum(sent - self._sensor.link_header_bytes * packets_sent, 0),
            "ip_bytes_back": np.maximum(back - self._sensor.link_header_bytes * packets_back, 0),
        }

    def _ports(self) -> tuple[Array, Array]:
        source, destination = self._port("source_port"), self._port("destination_port")
        if (is_icmp := self._protocols.isin(["icmp"])).any():
            kind, code = self._icmp(source, destination)
            source, destination = np.where(is_icmp, kind, source), np.where(is_icmp, code, destination)
        return np.floor(source), np.floor(destination)

    def _port(self, part: str) -> Array:
        if self._sensor is ARGUS and part in self._parts and (names := cells.numbers_and_text(self._parts[part]).text):
            cause = f"{names[0][:60]!r} is no port number; run ra with -n"
            raise BadRowsError(cause, cells.spellings(self._parts[part]).isin(names))
        return np.asarray(np.minimum(self._number(part), 65535))

    def _icmp(self, source: Array, destination: Array) -> tuple[Array, Array]:
        """The type and the code."""
        if self._sensor is ZEEK:  # For a request or a reply, the other port is the type of its counterpart.
            return source, np.where(destination == icmp.counterparts(source), 0, destination)
        if "icmp_type" in self._parts and "icmp_code" in self._parts:
            return self._port("icmp_type"), self._port("icmp_code")
        if self._sensor is ARGUS:  # The other port is the code in older releases, and an identifier in newer ones.
            return source % 256, np.where(source > 255, source // 256, destination * (destination < 16))
        if self._sensor is NFDUMP and "destination_port" in self._parts:
            written = cells.spellings(self._parts["destination_port"])
            is_dotted = written.isin(value for value in written.values if "." in value)
            bin_ids = cells.numbers_and_text(
                pa.chunked_array([written.map_values(lambda value: value.partition(".")[2])])
            )[0]
            packed = np.divmod(destination, 256)
            return np.where(is_dotted, destination, packed[0]), np.where(is_dotted, np.fmin(bin_ids, 255), packed[1])
        return source, destination

    def _flags(self, counters: dict[str, Array]) -> tuple[Array, Array]:
        parts, base = self._parts, self._sensor.flag_base
        packets = counters["packets_sent"], counters["packets_back"]
        if "history" in parts:
            return tcp.from_history(parts["history"])
        if "flags_sent" in parts and "flags_back" in parts:
            sent, back = tcp.from_field(parts["flags_sent"], base), tcp.from_field(parts["flags_back"], base)
        elif "flags" in parts:
            sent, back = tcp.from_both_ways(tcp.from_field(parts["flags"], base), *packets)
        elif state := next((part for part in ("zeek_state", "state") if part in parts), None):
            is_reset = cells.categories(parts[state]).isin(["rst"])
            ways = zip(tcp.from_reset(*packets, counters["ip_bytes_back"]), tcp.from_state(parts[state]), strict=True)
            sent, back = (np.where(is_reset, by_counters, by_word) for by_counters, by_word in ways)
        else:
            sent, back = tcp.guessed(*packets)
        return sent.astype(np.uint8), tcp.as_zeek_counts(back)

"""Converting any sensor's rows to flow records, row by row."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedids.errors import BadRowsError, InputError, quoted
from fedids.flows import flow_record, services, tcp
from fedids.flows.sensors import NO_FLOWS, Field, flow_schema_problem, recognise
from fedids.flows.sensors.base import Ports
from fedids.parsing import cells, times
from fedids.types import BoolArray, Float64Array

DURATION_DECIMALS = 6  # Zeek's JSON has further digits, which its tab-separated log does not.

_PROTOCOL_NAMES = {
    **{str(number): name for name, number in flow_record.PROTOCOL_NUMBERS.items()},
    **dict.fromkeys(("58", "icmp6", "icmpv6", "ipv6-icmp"), "icmp"),
    **dict.fromkeys(("rtp", "rtcp", "udt"), "udp"),  # Argus names what it finds inside UDP.
}
# Where an exporter took a flow's ends in the wrong order, its duration lies just below the end of a 32-bit counter.
_MILLISECOND_WRAP_S = 2**32 / 1e3
_MICROSECOND_WRAP_S = 4_294.967  # nProbe counts microseconds, and writes whole milliseconds.
_NEAR_WRAP_FRACTION = 0.95
_MIN_WRAPPED_PACKETS = 2**31
_MIN_PACKET_BYTES = 40
_MAX_NUMBER = 1e15
_MAX_PORT = 65_535
_MAX_ADDRESS_BYTES = 100


@dataclass(frozen=True)
class ReadFlows:
    """The flows of a table in which some rows may be unreadable.

    Attributes:
        record: A flow record for each readable row.
        is_bad: Which of the table's rows have none, of shape (table rows,).
        wrapped: How many flows had a counter that had wrapped around, and was repaired.
    """

    record: pa.Table
    is_bad: BoolArray
    wrapped: int


def is_record(table: pa.Table) -> bool:
    """Whether the table holds flow records already."""
    return bool(table.schema.equals(flow_record.SCHEMA, check_metadata=True))


def to_flows(table: pa.Table) -> pa.Table:
    """One flow record for each row of a sensor's table.

    Raises:
        InputError: The columns are no sensor's.
        BadRowsError: Some rows cannot be read.
    """
    return table if is_record(table) else _Converter(table).convert()


def readable_flows(table: pa.Table, max_bad_rows: int) -> ReadFlows:
    """As `to_flows`, but up to `max_bad_rows` rows that cannot be read are left out."""
    is_bad = np.zeros(len(table), bool)
    while True:  # Each attempt finds the bad rows of one column.
        try:
            converter = _Converter(table)
            record = converter.convert()
            return ReadFlows(record, is_bad, int(converter.is_wrapped.sum()))
        except BadRowsError as error:
            is_bad[~is_bad] = error.is_bad
            if is_bad.sum() > max_bad_rows:
                raise
            table = table.filter(~error.is_bad)


class _Counters(NamedTuple):
    """The columns of the flow record that have these names."""

    packets_sent: Float64Array
    packets_back: Float64Array
    ip_bytes_sent: Float64Array
    ip_bytes_back: Float64Array


class _Converter:
    """Works out each column of the flow record from the fields that one table has. Arrays have the shape (rows,)."""

    def __init__(self, table: pa.Table) -> None:
        sensor = recognise(table.column_names)
        problem = flow_schema_problem(table.column_names)
        if problem or sensor is None:
            raise InputError(problem or NO_FLOWS)
        self._sensor = sensor
        self._row_count = len(table)
        self._names = sensor.columns(table.column_names)
        self._written = {field: table[name] for field, name in self._names.items()}
        self._protocols = self._parse_protocols()
        self._is_tcp = self._protocols.isin(["tcp"])
        self.is_wrapped = np.zeros(len(table), bool)  # Filled in by `convert`.

    def convert(self) -> pa.Table:
        start_s = self._start_s()
        counters = self._counters()
        ports = self._ports()
        flags = self._flags(counters).only_where(self._is_tcp)
        columns = {
            "start_s": start_s,
            "duration_s": self._duration_s(start_s).round(DURATION_DECIMALS),
            "source": self._address(Field.SOURCE),
            "destination": self._address(Field.DESTINATION),
            "source_port": ports.source,
            "destination_port": ports.destination,
            "protocol": self._protocols.map_values(str),
            "service": self._service(ports, flags),
            "state": self._state(flags, counters),
            "flags_sent": flags.sent,
            "flags_back": flags.back,
            **counters._asdict(),
        }
        return pa.table(columns, flow_record.SCHEMA)

    def _number(self, field: Field) -> Float64Array:
        """Never negative or missing: sensors leave what is zero unset."""
        if field not in self._written:
            return np.zeros(self._row_count)
        values, text = cells.numbers_and_text(self._written[field])
        cells.reject_non_numbers(self._written[field], text, self._names[field])
        return np.asarray(np.fmin(np.fmax(values, 0), _MAX_NUMBER))

    def _address(self, field: Field) -> pa.ChunkedArray:
        addresses = pc.ascii_lower(pc.ascii_trim_whitespace(self._written[field].cast(pa.string())))
        lengths = pc.fill_null(pc.binary_length(addresses), 0).to_numpy()
        is_bad = (lengths == 0) | (lengths > _MAX_ADDRESS_BYTES)
        if is_bad.any():
            raise BadRowsError(f"a flow has no address in {self._names[field]!r}", is_bad)
        return addresses

    def _parse_protocols(self) -> cells.DictionaryColumn:
        names = self._written[Field.PROTOCOL].cast(pa.string())
        # Zeek has names for three protocols, and since release 7.1 the numbers of the others.
        is_unnamed = pc.equal(names, "unknown_transport")
        if Field.PROTOCOL_NUMBER in self._written and pc.any(is_unnamed).as_py():
            numbers = self._written[Field.PROTOCOL_NUMBER].cast(pa.string())
            names = pc.if_else(is_unnamed, pc.coalesce(numbers, names), names)
        protocols = cells.categories(names)
        return cells.DictionaryColumn([_PROTOCOL_NAMES.get(name, name) for name in protocols.values], protocols.index)

    def _service(self, ports: Ports, flags: tcp.Flags) -> pa.Array:
        if Field.SERVICE in self._written:
            return services.from_names(self._written[Field.SERVICE])
        return services.from_ports(ports.destination, self._is_tcp, flags.sent)

    def _state(self, flags: tcp.Flags, counters: _Counters) -> pa.Array | pa.ChunkedArray:
        if Field.ZEEK_STATE in self._written:
            return self._written[Field.ZEEK_STATE].cast(pa.string())
        is_udp = self._protocols.isin(["udp"])
        return tcp.connection_states(flags, is_tcp=self._is_tcp, is_udp=is_udp, is_answered=counters.packets_back > 0)

    def _times_s(self, field: Field) -> Float64Array:
        try:
            return times.to_unix_seconds(self._written[field], self._names[field])
        except BadRowsError as error:
            if self._sensor.command is None:
                raise
            cause = f"{error}; for {self._sensor.name}, use `{self._sensor.command}`"
            raise BadRowsError(cause, error.is_bad) from error

    def _start_s(self) -> Float64Array:
        if Field.START not in self._written:
            return np.full(self._row_count, np.nan)
        start_s = self._times_s(Field.START)
        is_possible = (start_s > -times.DAY_S) & (start_s < times.LATEST_S)
        if not is_possible.all():
            raise BadRowsError(f"a flow has no possible time in {self._names[Field.START]!r}", ~is_possible)
        return start_s

    def _duration_s(self, start_s: Float64Array) -> Float64Array:
        if Field.DURATION_MS in self._written:
            duration_s = self._unwrap_duration(self._number(Field.DURATION_MS) / 1e3, _MICROSECOND_WRAP_S)
        elif Field.DURATION in self._written:
            duration_s = self._number(Field.DURATION)
        else:
            duration_s = np.fmax(self._times_s(Field.END) - start_s, 0)
        if self._sensor.durations_may_wrap:
            return self._unwrap_duration(duration_s, _MILLISECOND_WRAP_S)
        return duration_s

    def _unwrap_duration(self, duration_s: Float64Array, wrap_s: float) -> Float64Array:
        is_wrapped = (duration_s > _NEAR_WRAP_FRACTION * wrap_s) & (duration_s <= wrap_s)
        self.is_wrapped |= is_wrapped
        return np.where(is_wrapped, wrap_s - duration_s, duration_s)

    def _counters(self) -> _Counters:
        bytes_sent = self._number(Field.BYTES_SENT)
        bytes_back = self._number(Field.BYTES_BACK)
        packets_sent = self._number(Field.PACKETS_SENT)
        packets_back = self._number(Field.PACKETS_BACK)
        if Field.BYTES in self._written:
            bytes_back = np.maximum(self._number(Field.BYTES) - bytes_sent, 0)
        if Field.PACKETS in self._written:
            packets = self._number(Field.PACKETS)
            if Field.PACKETS_SENT not in self._written:
                packets_sent = _estimate_packets_sent(packets, bytes_sent, bytes_back)
            packets_back = np.maximum(packets - packets_sent, 0)
        packets_sent = self._unwrap_packets(packets_sent, bytes_sent)
        packets_back = self._unwrap_packets(packets_back, bytes_back)
        header_bytes = self._sensor.link_header_bytes
        return _Counters(
            packets_sent=packets_sent,
            packets_back=packets_back,
            ip_bytes_sent=np.maximum(bytes_sent - header_bytes * packets_sent, 0),
            ip_bytes_back=np.maximum(bytes_back - header_bytes * packets_back, 0),
        )

    def _unwrap_packets(self, packets: Float64Array, total_bytes: Float64Array) -> Float64Array:
        """A counter that ran below zero gives billions of packets. It becomes the most that the bytes could hold."""
        is_wrapped = (packets >= _MIN_WRAPPED_PACKETS) & (packets > total_bytes)
        self.is_wrapped |= is_wrapped
        return np.where(is_wrapped, np.ceil(total_bytes / _MIN_PACKET_BYTES), packets)

    def _ports(self) -> Ports:
        ports = Ports(self._port(Field.SOURCE_PORT), self._port(Field.DESTINATION_PORT))
        is_icmp = self._protocols.isin(["icmp"])
        if is_icmp.any():
            icmp_type, icmp_code = self._icmp_type_and_code(ports)
            ports = Ports(np.where(is_icmp, icmp_type, ports.source), np.where(is_icmp, icmp_code, ports.destination))
        return Ports(np.floor(ports.source), np.floor(ports.destination))

    def _port(self, field: Field) -> Float64Array:
        if self._sensor.port_advice and field in self._written:
            column = self._written[field]
            if names := cells.numbers_and_text(column).text:
                cause = f"{quoted(names[0])} is no port number; {self._sensor.port_advice}"
                raise BadRowsError(cause, cells.spellings(column).isin(names))
        return np.asarray(np.minimum(self._number(field), _MAX_PORT))

    def _icmp_type_and_code(self, ports: Ports) -> Ports:
        if Field.ICMP_TYPE in self._written and Field.ICMP_CODE in self._written:
            return Ports(self._port(Field.ICMP_TYPE), self._port(Field.ICMP_CODE))
        if self._sensor.decode_icmp:
            return self._sensor.decode_icmp(ports, self._written)
        return ports

    def _flags(self, counters: _Counters) -> tcp.Flags:
        if Field.HISTORY in self._written:
            return tcp.parse_history(self._written[Field.HISTORY])
        return tcp.without_ack_of_refusal(self._flags_without_history(counters))

    def _flags_without_history(self, counters: _Counters) -> tcp.Flags:
        """From the most informative field that the table has."""
        written = self._written
        base = self._sensor.flag_base
        if Field.FLAGS_SENT in written and Field.FLAGS_BACK in written:
            sent = tcp.parse_flags(written[Field.FLAGS_SENT], base)
            back = tcp.parse_flags(written[Field.FLAGS_BACK], base)
            return tcp.Flags(sent, back)
        if Field.FLAGS in written:
            flags = tcp.parse_flags(written[Field.FLAGS], base)
            return tcp.split_directions(flags, counters.packets_sent, counters.packets_back)
        for field in (Field.ZEEK_STATE, Field.STATE):
            if field in written:
                states = written[field]
                return tcp.parse_state(states, counters.packets_sent, counters.packets_back, counters.ip_bytes_back)
        return tcp.guess_flags(counters.packets_sent, counters.packets_back)


def _estimate_packets_sent(packets: Float64Array, bytes_sent: Float64Array, bytes_back: Float64Array) -> Float64Array:
    """Divide both directions' packets in proportion to their bytes. Bytes that came back need at least one packet."""
    in_proportion = np.ceil(packets * bytes_sent / np.maximum(bytes_sent + bytes_back, 1))
    max_packets_sent = np.where(bytes_back > 0, packets - 1, packets)
    return np.asarray(np.maximum(np.minimum(in_proportion, max_packets_sent), 0))

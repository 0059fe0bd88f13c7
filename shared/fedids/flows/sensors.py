"""What each sensor calls the parts of a flow."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache

# What a flow cannot do without, and the parts that can give it.
_NEEDED = {
    "source address": {"source"},
    "destination address": {"destination"},
    "protocol": {"protocol"},
    "bytes": {"bytes_sent"},
    "packets": {"packets_sent", "packets"},
}
_NEEDED_BACK = {"the replies' bytes": {"bytes_back", "bytes"}, "the replies' packets": {"packets_back", "packets"}}
NO_FLOWS = "it holds no flows: it is not a Zeek conn log, Suricata EVE, nfdump, Argus or a flow table with addresses"
RA_COMMAND = "ra -n -u -Z b -c , -s stime dur proto saddr sport daddr dport spkts dpkts sbytes dbytes state"
_MISPRINTED = {
    r" *StartTime +[ \w]*SrcAddr |StartTime.Flgs.Proto.SrcAddr.Sport.Dir.DstAddr.Dport.TotPkts.TotBytes.State\s*$": (
        f"it is what Argus's ra prints by default, without dates, durations or each side's bytes; use `{RA_COMMAND}`"
    ),
    r"(Date (first seen|flow start)|Event time)[^,;\t]* Proto +Src IP Addr": (
        "it is nfdump's table for people to read; use `nfdump -O tstart -o csv`"
    ),
    r"\s*\[\s*(\{|$)": "it is one JSON list; write one object a line, as `jq -c '.[]'` does, or nfdump's `-o csv`",
}


@dataclass(frozen=True, eq=False)
class Sensor:
    name: str
    spellings: dict[str, str]  # Part: its possible columns, separated by spaces.
    link_header_bytes: int = 0  # What the sensor counts for each packet beyond IP.
    flag_base: int = 10
    is_log: bool = True  # A sensor's own output, which has times. Other tables are flows only on request.

    def columns(self, there: Collection[str]) -> Mapping[str, str]:
        """Part: its column, for the parts that are there."""
        return _columns(self, frozenset(there))


ZEEK = Sensor("Zeek", {
    "start": "ts", "duration": "duration", "protocol": "proto", "service": "service",
    "source": "id.orig_h id_orig_h", "source_port": "id.orig_p id_orig_p", "protocol_number": "ip_proto",
    "destination": "id.resp_h id_resp_h", "destination_port": "id.resp_p id_resp_p",
    "packets_sent": "orig_pkts", "packets_back": "resp_pkts", "bytes_sent": "orig_ip_bytes",
    "bytes_back": "resp_ip_bytes", "zeek_state": "conn_state", "history": "history",
})  # fmt: skip
SURICATA = Sensor("Suricata", {
    "start": "flow.start", "end": "flow.end", "protocol": "proto", "service": "app_proto",
    "source": "src_ip", "source_port": "src_port", "destination": "dest_ip", "destination_port": "dest_port",
    "packets_sent": "flow.pkts_toserver", "packets_back": "flow.pkts_toclient", "bytes_sent": "flow.bytes_toserver",
    "bytes_back": "flow.bytes_toclient", "flags_sent": "tcp.tcp_flags_ts", "flags_back": "tcp.tcp_flags_tc",
    "icmp_type": "icmp_type", "icmp_code": "icmp_code",
}, link_header_bytes=14, flag_base=16)  # fmt: skip
NFDUMP = Sensor("nfdump", {
    "start": "ts firstseen", "end": "te lastseen", "duration": "td duration", "protocol": "pr proto",
    "source": "sa srcaddr", "source_port": "sp srcport", "destination": "da dstaddr", "destination_port": "dp dstport",
    "packets_sent": "ipkt inpackets packets", "packets_back": "opkt outpackets", "bytes_sent": "ibyt inbytes bytes",
    "bytes_back": "obyt outbytes", "flags": "flg flags",
})  # fmt: skip
ARGUS = Sensor("Argus", {
    "start": "starttime", "end": "lasttime", "duration": "dur", "protocol": "proto",
    "source": "srcaddr", "source_port": "sport", "destination": "dstaddr", "destination_port": "dport",
    "packets_sent": "srcpkts", "packets_back": "dstpkts", "packets": "totpkts",
    "bytes_sent": "srcbytes", "bytes_back": "dstbytes", "bytes": "totbytes", "state": "state",
}, link_header_bytes=14)  # fmt: skip
FLOW_TABLE = Sensor("flow table", {
    "start": "ts stime flow_start_milliseconds time_flow_start_ns time_flow_start_ms time_flow_start first_switched"
    " start_time starttime start timestamp time",
    "end": "te ltime flow_end_milliseconds time_flow_end_ns time_flow_end_ms time_flow_end last_switched"
    " end_time endtime end",
    "duration": "duration dur duration_s", "duration_ms": "flow_duration_milliseconds duration_ms",
    "protocol": "proto protocol", "service": "service",
    "source": "ipv4_src_addr ipv6_src_addr src_ip srcip saddr source_ip src_addr source src",
    "source_port": "l4_src_port src_port srcport sport source_port",
    "destination": "ipv4_dst_addr ipv6_dst_addr dst_ip dest_ip dstip daddr destination_ip dst_addr destination dst",
    "destination_port": "l4_dst_port dst_port dest_port dstport dport dsport destination_port",
    "packets_sent": "in_pkts src_pkts spkts packets_sent packets",
    "packets_back": "out_pkts dst_pkts dpkts packets_back",
    "bytes_sent": "in_bytes src_ip_bytes sbytes ip_bytes_sent bytes_sent src_bytes bytes",
    "bytes_back": "out_bytes dst_ip_bytes dbytes ip_bytes_back bytes_back dst_bytes",
    "flags_sent": "client_tcp_flags", "flags_back": "server_tcp_flags", "flags": "tcp_flags",
    "zeek_state": "conn_state", "state": "state", "icmp_type": "icmp_type", "icmp_code": "icmp_code",
}, is_log=False)  # fmt: skip
SENSORS = (ZEEK, SURICATA, NFDUMP, ARGUS, FLOW_TABLE)


def recognise(columns: Collection[str]) -> Sensor | None:
    return _recognise(frozenset(columns))


def flow_schema_problem(columns: Collection[str]) -> str | None:
    """Why rows with these columns cannot be read as flows, if so."""
    return _why_no_flows(frozenset(columns))


@lru_cache(64)
def _why_no_flows(columns: frozenset[str]) -> str | None:
    sensor = recognise(columns) or min(SENSORS, key=lambda sensor: len(_lacking(sensor, columns)))
    lacking, parts = _lacking(sensor, columns), sensor.columns(columns).keys()
    if {"source address", "destination address"} & set(lacking):
        return NO_FLOWS
    if not (parts & {"duration", "duration_ms"} or parts >= {"start", "end"}):
        lacking += ["time"] * ("start" not in parts and not sensor.is_log) + ["duration"]
    is_two_way = parts & {"packets_back", "bytes_back"}
    lacking += [name for name, givers in _NEEDED_BACK.items() if is_two_way and not parts & givers]
    if not lacking:
        return None
    advice = f"; use `{RA_COMMAND}`" if sensor is ARGUS else ""
    return f"it holds no flows: it has addresses, but no column that is known to give {' or '.join(lacking)}{advice}"


def describe_unusable_output(first_line: str) -> str | None:
    """A sensor's output that lacks too much to be repaired, and how to get a better one."""
    return next((reason for pattern, reason in _MISPRINTED.items() if re.match(pattern, first_line)), None)


@lru_cache(64)
def _recognise(columns: frozenset[str]) -> Sensor | None:
    return next((sensor for sensor in SENSORS if not _lacking(sensor, columns)), None)


@lru_cache(256)
def _columns(sensor: Sensor, there: frozenset[str]) -> Mapping[str, str]:
    return {part: name for part, names in sensor.spellings.items() for name in names.split()[::-1] if name in there}


def _lacking(sensor: Sensor, columns: Collection[str]) -> list[str]:
    parts = sensor.columns(columns).keys()
    needed = _NEEDED | ({"time": {"start"}} if sensor.is_log else {})
    return [name for name, givers in needed.items() if not parts & givers]

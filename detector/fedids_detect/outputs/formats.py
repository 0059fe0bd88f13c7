"""An alert as one line of JSON, in ASCII, so that text from the network can be nothing but text."""

import json
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from fedids.model.model import UNKNOWN
from fedids.parsing.addresses import as_address
from fedids.records.labels.labels import plain_label
from fedids.records.labels.suricata_alerts import OWN_SIGNATURES
from fedids_detect.incidents.community_id import WITH_PORTS
from fedids_detect.incidents.groupings import ROLES

SIGNATURE_BASE, SIGNATURES = 1_900_000, 100_000
SEVERITIES = {1: "high", 2: "medium", 3: "low"}
_ECS_SEVERITIES = {1: 73, 2: 47, 3: 21}  # As Elastic's own rules number them.
_FROM = {"destination and port": " from many sources", "destination": " from many sources", "class": " on many hosts"}
# Zeek's names for services, where Suricata has another.
_APP_PROTOS = {
    "ssl": "tls", "dnp3_tcp": "dnp3", "dnp3_udp": "dnp3", "krb": "krb5", "krb_tcp": "krb5", "dce_rpc": "dcerpc",
    "ldap_tcp": "ldap", "ldap_udp": "ldap", "postgresql": "pgsql", "xmpp": "jabber", "cip": "enip",
}  # fmt: skip

Alert = dict[str, Any]


@dataclass(frozen=True)
class Format:
    name: Literal["eve", "ecs"] = "eve"
    signature_base: int = SIGNATURE_BASE

    def line(self, alert: Alert) -> bytes:
        event = self._eve(alert) if self.name == "eve" else self._ecs(alert)
        return json.dumps(_without_gaps(event), separators=(",", ":")).encode()

    def signature_id(self, name: str) -> int:
        """The same for a class at every site and in every model."""
        key = plain_label(name)
        return self.signature_base + (0 if key == UNKNOWN else 1 + zlib.crc32(key.encode()) % (SIGNATURES - 1))

    def _eve(self, alert: Alert) -> dict[str, Any]:
        flow, protocol = alert["flow"], alert["flow"].get("protocol")
        ports = ("icmp_type", "icmp_code") if protocol == "icmp" else ("src_port", "dest_port")
        facts = _facts(alert) | {"class": alert["class"], "score": f"{alert['score']:.6f}"}
        return {
            "timestamp": _eve_time(alert["time_s"]),
            "event_type": "alert",
            "src_ip": alert["source"],
            "dest_ip": alert["destination"],
            **dict(zip(ports, _ports(flow, (*WITH_PORTS, "icmp")), strict=True)),
            "proto": _eve_protocol(alert),
            "app_proto": _APP_PROTOS.get(flow.get("service"), flow.get("service")),
            "community_id": alert["community_id"],
            "alert": {
                "action": "allowed",
                "gid": 1,
                "signature_id": self.signature_id(alert["class"]),
                "rev": 1,
                "signature": _signature(alert),
                "category": "Anomalous traffic" if alert["class"] == UNKNOWN else "Attack traffic",
                "severity": alert["severity"],
                "metadata": {name: _as_texts(value) for name, value in facts.items()},
            },
            "flow": {
                "pkts_toserver": _whole(flow, "packets_sent"),
                "pkts_toclient": _whole(flow, "packets_back"),
                "bytes_toserver": _whole(flow, "ip_bytes_sent"),
                "bytes_toclient": _whole(flow, "ip_bytes_back"),
                "start": _eve_time(alert["first_s"]),
            },
        }

    def _ecs(self, alert: Alert) -> dict[str, Any]:
        flow, ends = alert["flow"], {}
        for end, way, port in zip(("source", "destination"), ("sent", "back"), _ports(flow, WITH_PORTS), strict=True):
            ends[end] = {
                "address": alert[end],
                "ip": alert[end] if _is_ip(alert[end]) else None,
                "port": port,
                "bytes": _whole(flow, f"ip_bytes_{way}"),
                "packets": _whole(flow, f"packets_{way}"),
            }
        return {
            "@timestamp": _moment(alert["time_s"]).isoformat(),
            "ecs": {"version": "8.11.0"},
            "message": _signature(alert),
            "event": {
                "id": str(alert["id"]),
                "kind": "alert",
                "module": "fedids",
                "category": ["network", "intrusion_detection"],
                "type": ["info"],
                "severity": _ECS_SEVERITIES[alert["severity"]],
                "risk_score": alert["score"],
                "risk_score_norm": 100 * alert["score"],
                "start": _moment(alert["first_s"]).isoformat(),
                "duration": min(round(flow["duration_s"] * 1e9), 2**63 - 1) if "duration_s" in flow else None,
                "reason": "; ".join(alert["reasons"]),
            },
            **ends,
            "network": {
                "transport": flow.get("protocol"),
                "protocol": flow.get("service"),
                "community_id": alert["community_id"],
            },
            "related": {"ip": list(dict.fromkeys(filter(_is_ip, [*alert["sources"], *alert["destinations"]])))},
            "rule": {
                "id": str(self.signature_id(alert["class"])),
                "name": _signature(alert),
                "category": alert["class"],
                "ruleset": "fedids",
                "version": alert["model"],
            },
            "fedids": _facts(alert),
        }


def _signature(alert: Alert) -> str:
    return f"{OWN_SIGNATURES}{alert['class']}{_FROM.get(alert['grouped_by'], '')}"


def _facts(alert: Alert) -> dict[str, Any]:
    facts = {
        "incident": alert["id"],
        "flows": alert["flows"],
        "model_version": alert["model"],
        "reasons": alert["reasons"],
        "grouped_by": alert["grouped_by"],
    }
    if alert["follows"]:
        facts |= {"follows": alert["follows"], "because": alert["because"]}
    for role in ROLES.values():
        if alert[f"{role}_count"] > 1:
            facts |= {name: alert[name] for name in (f"{role}s", f"{role}_count")}
    return facts


def _as_texts(value: Any) -> list[str]:
    """Suricata gives every value of a rule's metadata as a list of strings."""
    return list(map(str, value if isinstance(value, list) else [value]))


def _eve_protocol(alert: Alert) -> str | None:
    protocol: str = alert["flow"].get("protocol", "")
    if protocol == "icmp" and ":" in alert["source"]:
        return "IPv6-ICMP"
    return None if protocol == "unknown_transport" else protocol.upper()


def _eve_time(time_s: float) -> str:
    return _moment(time_s).strftime("%Y-%m-%dT%H:%M:%S.%f%z")


def _is_ip(host: str) -> bool:
    return as_address(host) is not None and "%" not in host


def _moment(time_s: float) -> datetime:
    return datetime.fromtimestamp(time_s, UTC)


def _ports(flow: dict[str, Any], protocols: tuple[str, ...]) -> list[int | None]:
    has_ports = flow.get("protocol", "tcp") in protocols
    ends = ("source_port", "destination_port")
    return [int(flow[end]) if has_ports and 0 <= flow.get(end, -1) <= 65535 else None for end in ends]


def _whole(flow: dict[str, Any], name: str) -> int | None:
    return int(flow[name]) if name in flow else None


def _without_gaps(fields: dict[str, Any]) -> dict[str, Any]:
    kept = {}
    for name, value in fields.items():
        value = _without_gaps(value) if isinstance(value, dict) else value
        if value or value == 0:
            kept[name] = value
    return kept

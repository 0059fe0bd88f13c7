"""Labels from Suricata's alerts, which are joined to any sensor's flows by their endpoints and their time."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from fedids.errors import error_context
from fedids.limits import MAX_LINE_BYTES
from fedids.parsing import cells
from fedids.parsing.addresses import as_address
from fedids.readers import compression
from fedids.records.labels.class_names import ATTACK
from fedids.types import BoolArray

OWN_SIGNATURES = "FEDIDS "  # A detector must not learn from its own alerts.

_SLACK_S = 1.0  # Two sensors' clocks differ, and nfdump keeps whole seconds.
_DEFAULT_SEVERITY = 3
# The categories of Suricata's classification.config that describe traffic, or a site's policy, and no attack.
_INFORMATIONAL_CATEGORIES = {
    "not suspicious traffic",
    "unknown traffic",
    "generic protocol command decode",
    "misc activity",
    "generic icmp event",
    "a tcp connection was detected",
    "device retrieving external ip address detected",
    "potential corporate privacy violation",
    "inappropriate content was detected",
    "detection of a non-standard protocol or event",
}
_INFORMATIONAL_SEVERITIES = {"informational", "audit"}
_INFORMATIONAL_RULES = re.compile(r"(ET|ETPRO|GPL) (INFO|ICMP_INFO|POLICY|HUNTING|CHAT|GAMES|P2P|INAPPROPRIATE) ")
_ENGINE_RULES = "SURICATA "  # On packets that it could not decode or follow.

# Both pairs of address and port. They have no order, because an alert may be on either direction of its flow.
_Endpoints = frozenset[tuple[str, int]]


class _Alert(NamedTuple):
    endpoints: _Endpoints
    time_s: float
    severity: int  # Lower is more severe.
    category: str


_BY_TIME = attrgetter("time_s")


class SuricataAlerts:
    """The alerts about attacks in some EVE files, which are read at once.

    An alert's class is its category. Its signature is free text, which must not become a name.

    Attributes:
        count: How many alerts there are.
        matched_flows: How many flows they have labelled so far.
    """

    def __init__(self, paths: Iterable[Path]) -> None:
        alerts = sorted((alert for path in paths for alert in _read_alerts(path)), key=_BY_TIME)
        self._by_endpoints: dict[_Endpoints, list[_Alert]] = defaultdict(list)
        for alert in alerts:
            self._by_endpoints[alert.endpoints].append(alert)
        self._hosts = {host for endpoints in self._by_endpoints for host, _ in endpoints}
        self.count = len(alerts)
        self.matched_flows = 0

    def label(self, classes: NDArray[np.object_], flows: pa.Table) -> None:
        """Give each flow that has any alerts the class of the most severe.

        Args:
            classes: Each flow's class name, of shape (rows,). It is changed in place.
            flows: Flow records.
        """
        # Only the few flows between hosts that have alerts are looked at one by one.
        rows = np.flatnonzero(self._has_alerts(flows["source"]) & self._has_alerts(flows["destination"]))
        for row, flow in zip(rows, flows.take(rows).to_pylist(), strict=True):
            if alerts := self._alerts_during(flow):
                classes[row] = min(alerts, key=attrgetter("severity", "category")).category
                self.matched_flows += 1

    def _has_alerts(self, addresses: pa.ChunkedArray) -> BoolArray:
        hosts = cells.spellings(addresses)
        return hosts.isin(host for host in hosts.values if _compact(host) in self._hosts)

    def _alerts_during(self, flow: dict[str, Any]) -> list[_Alert]:
        # An alert on ICMP has no ports, where a flow record has the type and the code.
        ports = (0, 0) if flow["protocol"] == "icmp" else (flow["source_port"], flow["destination_port"])
        alerts = self._by_endpoints.get(_endpoints(flow["source"], flow["destination"], *ports), [])
        first = bisect_left(alerts, flow["start_s"] - _SLACK_S, key=_BY_TIME)
        last = bisect_left(alerts, flow["start_s"] + flow["duration_s"] + _SLACK_S, key=_BY_TIME)
        return alerts[first:last]


def _read_alerts(path: Path) -> Iterator[_Alert]:
    with error_context(path), compression.damage_as_input_error(), compression.open_decompressed(path) as stream:
        while line := stream.readline(MAX_LINE_BYTES):
            alert = _parse_alert(line) if b'"alert"' in line else None
            if alert:
                yield alert


def _parse_alert(line: bytes) -> _Alert | None:
    """None for a torn line, for another kind of event, and for an alert that is not about an attack."""
    try:
        event = orjson.loads(line)
        details = event["alert"]
        if not _is_attack(details):
            return None
        written_time = event.get("flow", {}).get("start") or event["timestamp"]
        ports = (event.get("src_port", 0), event.get("dest_port", 0))
        return _Alert(
            endpoints=_endpoints(event["src_ip"], event["dest_ip"], *ports),
            time_s=datetime.fromisoformat(written_time).timestamp(),
            severity=int(details.get("severity", _DEFAULT_SEVERITY)),
            category=details.get("category", "").strip() or ATTACK,
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def _is_attack(details: dict[str, Any]) -> bool:
    """The category does not say enough: a rule that only informs may have `Potentially Bad Traffic`."""
    signature = details.get("signature", "")
    severities = {name.casefold() for name in details.get("metadata", {}).get("signature_severity", ())}
    return not (
        signature.startswith((OWN_SIGNATURES, _ENGINE_RULES))
        or _INFORMATIONAL_RULES.match(signature)
        or severities & _INFORMATIONAL_SEVERITIES
        or details.get("category", "").strip().casefold() in _INFORMATIONAL_CATEGORIES
    )


def _endpoints(source: str, destination: str, source_port: float, destination_port: float) -> _Endpoints:
    return frozenset({(_compact(source), int(source_port)), (_compact(destination), int(destination_port))})


def _compact(address: str) -> str:
    """Suricata writes an IPv6 address in full, where other sensors leave out its zeros."""
    return str(as_address(address) or address) if ":" in address else address

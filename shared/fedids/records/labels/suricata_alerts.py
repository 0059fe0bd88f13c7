"""Labels from Suricata's alerts, joined to any sensor's flows by their ends and their time."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from fedids.errors import error_context
from fedids.limits import MAX_LINE_BYTES
from fedids.parsing import cells
from fedids.parsing.addresses import as_address
from fedids.readers import compression
from fedids.types import Array

OWN_SIGNATURES = "FEDIDS "  # A detector must not learn from its own alerts.
_END_KEYS = ("src_ip", "dest_ip", "src_port", "dest_port")
_SLACK_S = 1.0  # Two sensors' clocks differ, and nfdump keeps whole seconds.
# The categories of Suricata's classification.config that describe traffic, or a site's policy, and no attack.
_INFORMATIONAL = {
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

_Ends = frozenset[tuple[str, int]]


class SuricataAlerts:
    """An alert's class is its category. Its signature is free text, which must not become a name."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._alerts: dict[_Ends, list[tuple[float, int, str]]] = defaultdict(list)
        for path in paths:
            with error_context(path), compression.open_decompressed(path) as stream:
                try:
                    for line in iter(lambda: stream.readline(MAX_LINE_BYTES), b""):
                        if b'"alert"' in line:
                            self._add(line)
                except compression.DAMAGE_ERRORS as error:
                    raise compression.damage_error(error) from error
        for alerts in self._alerts.values():
            alerts.sort()
        self._hosts = {host for ends in self._alerts for host, _ in ends}
        self.count, self.matched = sum(map(len, self._alerts.values())), 0

    def label(self, classes: Array, record: pa.Table) -> None:
        """Write the class of the most severe alert on each flow that has any."""
        sources, destinations = (cells.spellings(record[end]) for end in ("source", "destination"))
        rows = np.flatnonzero(self._involved(sources) & self._involved(destinations))
        for row, flow in zip(rows, record.take(rows).to_pylist(), strict=True):
            ports = (flow["source_port"], flow["destination_port"]) if flow["protocol"] != "icmp" else (0, 0)
            alerts = self._alerts.get(_ends(flow["source"], flow["destination"], *ports), [])
            first = bisect_left(alerts, (flow["start_s"] - _SLACK_S,))
            last = bisect_left(alerts, (flow["start_s"] + flow["duration_s"] + _SLACK_S,))
            if during := alerts[first:last]:
                classes[row] = min(alert[1:] for alert in during)[1]
                self.matched += 1

    def _involved(self, column: cells.DictionaryColumn) -> Array:
        return column.isin(value for value in column.values if _short(value) in self._hosts)

    def _add(self, line: bytes) -> None:
        try:
            event = orjson.loads(line)
            alert, ends = event["alert"], _ends(*(event.get(key, 0) for key in _END_KEYS))
            at_s = datetime.fromisoformat(event.get("flow", {}).get("start") or event["timestamp"]).timestamp()
            category, severity = alert.get("category", "").strip(), int(alert.get("severity", 3))
            is_attack = _is_attack(alert)
        except (ValueError, LookupError, TypeError, AttributeError):  # A torn line, or another kind of event.
            return
        if is_attack:
            self._alerts[ends].append((at_s, severity, category or "attack"))


def _is_attack(alert: dict[str, Any]) -> bool:
    """A category does not say enough: a rule that only informs may have `Potentially Bad Traffic`."""
    signature = alert.get("signature", "")
    severities = {word.casefold() for word in alert.get("metadata", {}).get("signature_severity", ())}
    return not (
        signature.startswith((OWN_SIGNATURES, _ENGINE_RULES))
        or _INFORMATIONAL_RULES.match(signature)
        or severities & _INFORMATIONAL_SEVERITIES
        or alert.get("category", "").strip().casefold() in _INFORMATIONAL
    )


def _ends(source: str, destination: str, source_port: Any, destination_port: Any) -> _Ends:
    """An alert may be on either direction of its flow."""
    return frozenset({(_short(source), int(source_port)), (_short(destination), int(destination_port))})


def _short(address: str) -> str:
    return str(as_address(address) or address) if ":" in address else address

"""A detector's health as Prometheus metrics."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from fedids.errors import InputError, error_context
from fedids_detect.monitoring.health import Health

_COUNTERS = {
    "records": "Records scored.",
    "alarming_records": "Records above the threshold, and not on the allowlist.",
    "allowed_records": "Records above the threshold, but on the allowlist.",
    "rejected_lines": "Lines that could not be read.",
    "lost_messages": "Messages that the broker is known to have dropped.",
}
_GAUGES = {
    "records_per_second": ("records_a_second", "Records scored, over the last ten seconds."),
    "lag_seconds": ("lag_s", "From the end of the latest record to its scoring."),
    "last_record_timestamp_seconds": ("last_record_s", "When a record last arrived, or else the start."),
    "input_stalled": ("stalled", "1 if no record has arrived for too long."),
    "problem": ("problem", "1 if the input, the store or the output is failing, or input was lost."),
}


class _Metrics(Collector):
    def __init__(self, health: Health) -> None:
        self._health = health

    def collect(self) -> Iterator[Metric]:
        facts = self._health.facts()
        facts["problem"] = bool(facts.get("problem")) or self._health.has_losses
        for name, meaning in _COUNTERS.items():
            yield CounterMetricFamily(f"fedids_{name}", meaning, facts[name])
        for name, (fact, meaning) in _GAUGES.items():
            yield GaugeMetricFamily(f"fedids_{name}", meaning, None if facts[fact] is None else float(facts[fact]))
        alerts = CounterMetricFamily("fedids_alerts", "Incidents opened.", labels=["severity"])
        for severity, count in facts["alerts_by_severity"].items():
            alerts.add_metric([severity], count)
        yield alerts
        yield GaugeMetricFamily(
            "fedids_drift", "1 while traffic differs from the baseline.", facts["drift"]["detected"]
        )
        yield InfoMetricFamily("fedids_model", "The model in use.", {"version": facts["model"]})


def serve(health: Health, address: str) -> None:
    """`address` is a port on loopback, or HOST:PORT."""
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or not 0 < int(port) < 65536:
        raise InputError(f"--metrics {address}: give a port, or HOST:PORT")
    registry = CollectorRegistry(auto_describe=False)
    registry.register(_Metrics(health))
    with error_context(f"--metrics {address}"):
        start_http_server(int(port), host.strip("[]") or "127.0.0.1", registry)

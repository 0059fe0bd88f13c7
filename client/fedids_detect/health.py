"""How a detector is doing, for `fedids status`."""

import time
from collections import Counter, deque
from pathlib import Path
from typing import Any

from fedids.running import is_running
from fedids_detect.formats import SEVERITIES
from fedids_detect.store import Store

LOCK = "detecting.lock"
_RATE_S = 10
_SILENT_S = 30  # A running detector writes its state every second, if it can.


class Health:
    def __init__(self, store: Store, stall_s: float) -> None:
        self._store, self._stall_s = store, stall_s
        self.counts = Counter[str](store.fact("counts", {}))  # Since the store was made.
        self._arrivals = deque([(time.monotonic(), self.counts["records"])])
        self._arrived_s = time.time()
        self._lag_s: float | None = None
        self.more: dict[str, Any] = {}

    def arrived(self, rows: int, latest_s: float) -> None:
        self.counts["records"] += rows
        self._arrived_s = time.time()
        self._lag_s = max(0.0, self._arrived_s - latest_s)

    def tick(self) -> None:
        self._arrivals.append((time.monotonic(), self.counts["records"]))
        while len(self._arrivals) > 2 and self._arrivals[-1][0] - self._arrivals[1][0] >= _RATE_S:
            self._arrivals.popleft()

    def facts(self) -> dict[str, Any]:
        (then_s, before), counts = self._arrivals[0], self.counts
        return {
            "records": counts["records"],
            "records_a_second": round((counts["records"] - before) / max(time.monotonic() - then_s, 1e-3), 1),
            "lag_s": self._lag_s and round(self._lag_s, 3),
            "last_record_s": self._arrived_s,
            "stalled": time.time() - self._arrived_s > self._stall_s,
            "alarming_records": counts["alarming_records"],
            "allowed_records": counts["allowed_records"],
            "alerts": sum(counts[f"alerts {severity}"] for severity in SEVERITIES),
            "alerts_by_severity": {name: counts[f"alerts {severity}"] for severity, name in SEVERITIES.items()},
            "rejected_lines": counts["rejected_lines"],
        } | self.more

    def save(self) -> None:
        self._store.set_fact("counts", self.counts)
        self._store.set_fact("health", self.facts() | {"written_s": time.time()})


def status(folder: Path) -> dict[str, Any]:
    store, running = Store.existing(folder, read_only=True), is_running(folder, LOCK)
    facts: dict[str, Any] = store.fact("health", {})
    if running and time.time() - facts.pop("written_s", time.time()) > _SILENT_S:
        facts |= {"stalled": True, "problem": "it has stopped writing to its store; is the disk full?"}
    if not running:
        facts |= {"records_a_second": 0.0, "stalled": False}
    facts.pop("written_s", None)
    waiting = "SELECT (SELECT count(*) FROM alerts WHERE NOT is_queued) + (SELECT count(*) FROM outbox)"
    last = store.execute("SELECT reason, line FROM rejected ORDER BY id DESC LIMIT 1").fetchone()
    return {
        "running": running,
        **facts,
        "unsent_alerts": store.execute(waiting).fetchone()[0],
        "last_rejected": last and {"reason": f"it {last['reason']}", "line": last["line"][:200]},
    }

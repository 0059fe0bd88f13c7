"""How a detector is doing, for `fedids status`."""

import shutil
import time
from collections import Counter, deque
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from fedids.storage.process_lock import is_running
from fedids_detect.outputs import outbox
from fedids_detect.outputs.formats import SEVERITIES
from fedids_detect.state import losses
from fedids_detect.state.store import Store

LOCK = "detecting.lock"
_RATE_S = 10
_SILENT_S = 30  # A running detector writes its state every second, if it can.
_FULL_BYTES = 16 << 20  # With less room than this, a write that failed may not have fitted.


class Health:
    def __init__(self, store: Store, stall_s: float, *, is_live: bool) -> None:
        self._store, self._stall_s, self._is_live = store, stall_s, is_live
        self.counts = Counter[str](store.fact("counts", {}))  # Since the store was made.
        self._arrivals = deque([(time.monotonic(), self.counts["records"])])
        self._arrived_s = time.time()
        self._quiet_since_s = time.monotonic()
        self._lag_s: float | None = None
        self.more: dict[str, Any] = {}
        self.has_losses = False

    def arrived(self, rows: int, latest_s: float) -> None:
        self.counts["records"] += rows
        self._arrived_s, self._quiet_since_s = time.time(), time.monotonic()
        self._lag_s = max(0.0, self._arrived_s - latest_s)

    def tick(self) -> None:
        self._arrivals.append((time.monotonic(), self.counts["records"]))
        while len(self._arrivals) > 2 and self._arrivals[-1][0] - self._arrivals[1][0] >= _RATE_S:
            self._arrivals.popleft()

    def facts(self) -> dict[str, Any]:
        (then_s, before), counts = self._arrivals[0], self.counts
        return {
            "live": self._is_live,
            "records": counts["records"],
            "records_a_second": round((counts["records"] - before) / max(time.monotonic() - then_s, 1e-3), 1),
            "lag_s": self._lag_s and round(self._lag_s, 3),
            "last_record_s": self._arrived_s,
            "stalled": time.monotonic() - self._quiet_since_s > self._stall_s,
            "alarming_records": counts["alarming_records"],
            "allowed_records": counts["allowed_records"],
            "alerts": sum(counts[f"alerts {severity}"] for severity in SEVERITIES),
            "alerts_by_severity": {name: counts[f"alerts {severity}"] for severity, name in SEVERITIES.items()},
            "rejected_lines": counts["rejected_lines"],
            "lost_messages": counts["lost_messages"],
        } | self.more

    def save(self) -> None:
        self._store.set_fact("counts", self.counts)
        self._store.set_fact("health", self.facts() | {"written_s": time.time()})


def joined(problems: Iterable[str | None]) -> str | None:
    return "; ".join(filter(None, problems)) or None


def status(folder: Path) -> dict[str, Any]:
    running = is_running(folder, LOCK)
    with closing(Store.existing(folder, read_only=True)) as store:
        facts: dict[str, Any] = store.fact("health", {})
        problems = [facts.get("problem"), *losses.problems(store)]
        last = store.execute("SELECT reason, line FROM rejected ORDER BY id DESC LIMIT 1").fetchone()
        accounts = {
            "losses": losses.listed(store),
            "unsent_alerts": outbox.unsent(store),
            "last_rejected": last and {"reason": f"it {last['reason']}", "line": last["line"][:200]},
        }
    silent_s = time.time() - facts.pop("written_s", time.time())
    if not running:
        facts |= {"records_a_second": 0.0, "stalled": False}
    elif silent_s > _SILENT_S:
        facts["stalled"] = True
        problems.insert(0, _why_silent(folder, silent_s))
    return {"running": running, **facts, "problem": joined(problems), **accounts}


def _why_silent(folder: Path, silent_s: float) -> str:
    is_full = shutil.disk_usage(folder).free < _FULL_BYTES
    cause = "its disk is full" if is_full else "it is suspended, or waits for something that its log may name"
    return f"it has not written to its store for {silent_s:.0f} s: {cause}"

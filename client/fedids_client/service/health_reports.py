"""What a site that has turned digests on tells the coordinator: counts and health, and never an address."""

from pathlib import Path

from fedids_detect.monitoring import health
from fedids_detect.state import store
from fedids_protocol.messages import HealthReport, StatusRequest

_MAX_ALERTS = 10_000


def health_report(state: Path, call: StatusRequest) -> HealthReport | None:
    if not (state / store.NAME).exists():
        return None
    stored, facts = store.Store(state), health.status(state)
    store_id = stored.fact("store_id")
    is_same_store = call.store in (store_id, None) and call.after_alert < stored.fact("next_alert", 1)
    after_alert = call.after_alert if is_same_store else 0
    rows = stored.execute(
        "SELECT CAST(stored_s / 60 AS INTEGER), class, severity, count(*), max(id)"
        f" FROM (SELECT * FROM alerts WHERE id > ? ORDER BY id LIMIT {_MAX_ALERTS}) GROUP BY 1, 2, 3",
        [after_alert],
    ).fetchall()
    return HealthReport(
        store=store_id,
        last_alert=max((row[4] for row in rows), default=after_alert),
        alerts=[tuple(row)[:4] for row in rows],
        running=facts["running"],
        stalled=facts.get("stalled", False),
        has_problem=bool(facts.get("problem")),
        records=facts.get("records", 0),
        rejected_lines=facts.get("rejected_lines", 0),
        records_a_second=facts.get("records_a_second", 0),
        drift=facts.get("drift", {}).get("features", []),
        marked_s=stored.fact("marked_s", 0),
    )

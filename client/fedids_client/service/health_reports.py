"""The health report of a site that has turned `send_digests` on: counts and its detector's state, never an address."""

from contextlib import closing
from pathlib import Path

from fedids_detect.monitoring import health
from fedids_detect.state import store
from fedids_protocol.messages import MAX_ALERT_COUNTS, AlertCount, HealthReport, StatusRequest

_COUNT_ALERTS = """
    SELECT CAST(stored_s / 60 AS INTEGER) AS minute, class, severity, count(*) AS alerts, max(id) AS last_alert
    FROM (SELECT * FROM alerts WHERE id > ? ORDER BY id LIMIT ?)
    GROUP BY minute, class, severity
"""


def health_report(state: Path, request: StatusRequest) -> HealthReport | None:
    """Count the alerts that the coordinator has not counted yet. The names in the report are not yet restricted.

    Args:
        state: The detector's state folder.
        request: It says how far the coordinator has counted.

    Returns:
        None if no detector has run there.
    """
    if not (state / store.NAME).exists():
        return None
    with closing(store.Store(state)) as detector_store:
        store_id = detector_store.fact("store_id")
        # A store that was replaced, or restored from a backup, is counted from its first alert.
        is_same_store = request.store in (store_id, None) and request.after_alert < detector_store.fact("next_alert", 1)
        after_alert = request.after_alert if is_same_store else 0
        rows = detector_store.execute(_COUNT_ALERTS, [after_alert, MAX_ALERT_COUNTS]).fetchall()
        marked_s = detector_store.fact("marked_s", 0)

    status = health.status(state)
    return HealthReport(
        store=store_id,
        last_alert=max((row["last_alert"] for row in rows), default=after_alert),
        alerts=[AlertCount(row["minute"], row["class"], row["severity"], row["alerts"]) for row in rows],
        running=status["running"],
        stalled=status.get("stalled", False),
        has_problem=bool(status.get("problem")),
        records=status.get("records", 0),
        rejected_lines=status.get("rejected_lines", 0),
        records_a_second=status.get("records_a_second", 0),
        drift=status.get("drift", {}).get("features", []),
        marked_s=marked_s,
    )

"""A detector's part of its site's health report: counts and flags, and never an address or free text."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fedids_detect.monitoring.status import read_status
from fedids_detect.state.store import LAST_VERDICT_S, NAME, NEXT_ALERT_ID, STORE_ID, Store

_COUNT_ALERTS = """
    SELECT CAST(stored_s / 60 AS INTEGER) AS minute, class, severity, count(*) AS alerts, max(id) AS last_id
    FROM (SELECT * FROM alerts WHERE id > ? ORDER BY id LIMIT ?)
    GROUP BY minute, class, severity
"""


class AlertsInMinute(NamedTuple):
    """How many alerts of one class and severity were stored in one minute, which is counted from 1970."""

    minute: int
    class_name: str
    severity: int
    alerts: int


@dataclass(frozen=True)
class DetectorSummary:
    """What a detector has done, and how it is doing.

    Attributes:
        store_id: Tells this store from others, since each numbers its alerts from 1.
        last_alert: The id of the last alert that has been counted, in this summary or before.
        alert_counts: The alerts since the last summary.
        running: Whether a detector holds the state folder's lock.
        stalled: Whether it has had no record, or written nothing, for too long.
        has_problem: Whether `fedids status` would show a problem.
        records: Those that were scored since the store was made.
        rejected_lines: Those that could not be read since then.
        records_a_second: Over the last ten seconds.
        drifted_features: The features that have drifted.
        last_verdict_s: The Unix time of an analyst's latest verdict, or 0.
    """

    store_id: str
    last_alert: int
    alert_counts: list[AlertsInMinute]
    running: bool
    stalled: bool
    has_problem: bool
    records: int
    rejected_lines: int
    records_a_second: float
    drifted_features: list[str]
    last_verdict_s: float


def read_summary(folder: Path, known_store_id: str | None, after_alert: int, max_alerts: int) -> DetectorSummary | None:
    """Summarise the detector whose state folder this is, or return None if none has run there.

    Args:
        folder: The state folder.
        known_store_id: The `store_id` of the last summary that the reader has, if any.
        after_alert: Its `last_alert`. If the store has since been replaced or rolled back, counting starts afresh.
        max_alerts: How many alerts to count at most. The next summary goes on from there.
    """
    if not (folder / NAME).exists():
        return None
    with closing(Store(folder)) as store:
        status = read_status(folder)
        store_id = store.get(STORE_ID, "")
        is_same_store = known_store_id in (store_id, None) and after_alert < store.get(NEXT_ALERT_ID, 1)
        if not is_same_store:
            after_alert = 0
        rows = store.execute(_COUNT_ALERTS, [after_alert, max_alerts]).fetchall()
        last_verdict_s = store.get(LAST_VERDICT_S, 0)
    return DetectorSummary(
        store_id=store_id,
        last_alert=max((row["last_id"] for row in rows), default=after_alert),
        alert_counts=[AlertsInMinute(row["minute"], row["class"], row["severity"], row["alerts"]) for row in rows],
        running=status["running"],
        stalled=status.get("stalled", False),
        has_problem=bool(status["problem"]),
        records=status.get("records", 0),
        rejected_lines=status.get("rejected_lines", 0),
        records_a_second=status.get("records_a_second", 0),
        drifted_features=status["drift"]["features"] if "drift" in status else [],
        last_verdict_s=last_verdict_s,
    )

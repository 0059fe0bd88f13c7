"""The health report of a site that has turned `send_digests` on: counts and its detector's state, never an address."""

from pathlib import Path

from fedids_detect.monitoring.summary import read_summary
from fedids_protocol.messages import MAX_ALERT_COUNTS, AlertCount, HealthReport, StatusRequest


def health_report(state: Path, request: StatusRequest) -> HealthReport | None:
    """Count the alerts that the coordinator has not counted yet. The names in the report are not yet restricted.

    Args:
        state: The detector's state folder.
        request: It says how far the coordinator has counted.

    Returns:
        None if no detector has run there.
    """
    summary = read_summary(state, request.store, request.after_alert, MAX_ALERT_COUNTS)
    if summary is None:
        return None
    return HealthReport(
        store=summary.store_id,
        last_alert=summary.last_alert,
        alerts=[AlertCount._make(count) for count in summary.alert_counts],
        running=summary.running,
        stalled=summary.stalled,
        has_problem=summary.has_problem,
        records=summary.records,
        rejected_lines=summary.rejected_lines,
        records_a_second=summary.records_a_second,
        drift=summary.drifted_features,
        marked_s=summary.last_verdict_s,
    )

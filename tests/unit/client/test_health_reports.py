"""From a detector's store to the coordinator's counts."""

import shutil

from detector_rig import detect, split_log
from fedids_client.service.health_reports import health_report
from fedids_protocol.messages import SiteStatus, StatusRequest
from fedids_server.service.notices.alert_counts import AlertCounts


def test_every_alert_is_counted_once_also_after_the_detector_begins_a_new_store(tmp_path, flow_model, flow_files):
    counts, state, made = AlertCounts(tmp_path), tmp_path / "state", []
    header, lines = split_log(flow_files[1])
    (tmp_path / "half.log").write_text(header + "".join(lines[: len(lines) // 2]))
    for log in (tmp_path / "half.log", flow_files[1]):
        shutil.rmtree(state, ignore_errors=True)
        state.mkdir()
        (out := tmp_path / log.stem).mkdir()
        alerts, _ = detect(flow_model, log, out, state=state)
        made.append(len({alert["alert"]["metadata"]["incident"][0] for alert in alerts}))
        for _ in range(2):
            after_alert, store = counts.counted_up_to("plant")
            call = StatusRequest(after_alert=after_alert, store=store)
            counts.record(
                "plant", call, SiteStatus(reviewed=0, in_use=None, health_report=health_report(state, call)), 90
            )
    assert 0 < made[0] < made[1]  # So the second store's numbers have passed the first's.
    assert sum(count["alerts"] for count in counts.by_hour()) == sum(made)

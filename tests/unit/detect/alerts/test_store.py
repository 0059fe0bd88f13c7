"""The detector's store: its identity, and what it keeps under a wrong clock."""

import time

import fedids
from detector_rig import detect, stored
from fedids_detect.state.store import MODEL_CLASSES, STORE_ID, Store

DAY_S = 86_400


def test_each_store_has_an_identity_that_lasts_and_knows_the_classes(flow_model, short_log, tmp_path):
    identities = []
    for name in "aab":
        (state := tmp_path / name).mkdir(exist_ok=True)
        detect(flow_model, short_log, state, state=state)
        identities.append(Store(state).get(STORE_ID))
    assert identities[0] == identities[1] != identities[2]
    assert Store(tmp_path / "a").get(MODEL_CLASSES) == list(fedids.load(flow_model).classes)


def test_a_clock_that_leaps_ahead_deletes_nothing_until_it_has_stayed(flow_model, short_log, tmp_path, monkeypatch):
    def alerts_after(days):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda now=time.time: now() + days * DAY_S)
            detect(flow_model, short_log, tmp_path, state=tmp_path)
        return len(stored(tmp_path, "SELECT id FROM alerts"))

    alerts = alerts_after(0)
    assert alerts > 0
    assert [alerts_after(days) for days in (3650, 0, 40, 41.1)] == [alerts, alerts, alerts, 0]


def test_an_alert_stored_under_a_wrong_clock_keeps_no_others_alive(flow_model, flow_files, tmp_path):
    detect(flow_model, flow_files[1], tmp_path, state=tmp_path)
    Store(tmp_path).execute("UPDATE alerts SET stored_s = iif(id = 1, 4e9, 1e9)")
    detect(flow_model, flow_files[1], tmp_path, state=tmp_path)
    assert stored(tmp_path, "SELECT id FROM alerts") == [(1,)]

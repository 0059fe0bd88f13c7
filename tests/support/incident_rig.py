"""Made-up flows, and a model that alarms on every one of them, so that only the grouping decides what is raised."""

import json
import shutil
from datetime import datetime
from pathlib import Path

import fedids
from fedids.model.site_thresholds import SiteThreshold, SiteThresholds
from fedids_detect.alerts import verdicts
from fedids_detect.state.store import Store

START_S = 1_700_000_000
HOST, VICTIM = "10.0.0.1", "10.9.9.9"


def alarming_model(flow_model, folder):
    """Every record is `unknown` to it, at one severity."""
    model = Path(shutil.copy(flow_model, folder / "alarming.fedids"))
    alert_thresholds = fedids.load(model).alert_thresholds.model_copy(update={"log_odds": 29, "anomaly": -30})
    SiteThresholds.save(model, fedids.load(model).sha256, SiteThreshold(alert_thresholds=alert_thresholds, basis=""))
    return model


def flow(at_s, destination="10.0.0.53", port=53, protocol="udp", source=HOST, **more):
    """A row of a Zeek conn log, so many seconds after the start."""
    ends = {"id.orig_h": source, "id.orig_p": 40_000, "id.resp_h": destination, "id.resp_p": port}
    counters = {"orig_pkts": 1, "orig_ip_bytes": 70, "resp_pkts": 1, "resp_ip_bytes": 90}
    return {"ts": START_S + at_s, **ends, "proto": protocol, "conn_state": "SF", "duration": 0.0} | counters | more


def trickle(count=20, **more):
    """A false alarm every ten minutes."""
    return [flow(600 * at, **more) for at in range(count)]


def burst(at_s, count, *ends, **more):
    return [flow(at_s + at / 100, *ends, **more) for at in range(count)]


def in_order(*parts):
    return sorted((row for part in parts for row in part), key=lambda row: row["ts"] + row["duration"])


def append(path, rows):
    with Path(path).open("a") as log:
        log.writelines(json.dumps(row) + "\n" for row in rows)


def labelled(run, alert):
    """The protocols of the records that a verdict on this alert labels."""
    assert run(f"alerts mark s {alert} --as benign")[0] == 0
    return [name for _, table in verdicts.labelled_records(Store(Path("s"))) for name in table["protocol"].to_pylist()]


def sent_time_s(alert):
    return datetime.fromisoformat(alert["timestamp"]).timestamp()

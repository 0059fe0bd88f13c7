"""How often a later day's incidents lie within the range that `fedids calibrate` gave.

python benchmarks/forecast.py
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from common import DATA, IOT23_CAPTURES, kept_runs, publish
from fedids.flows import normalise
from fedids.readers.table_files import read_table
from fedids.records import Choices
from fedids_detect.calibration.calibrate import CalibrationOptions, calibrate
from fedids_detect.pipeline import Detector, Options
from fedids_sim.simulation import simulate
from load import demo_model

DAY_S = 86_400
BUDGETS = (3, 10, 30, 100)  # Incidents a day.
SERVER = "rita-server"
LOGS = {
    SERVER: sorted(DATA.glob(f"networks/{SERVER}/*/*")),
    **{file.name.partition(".")[0]: [file] for file in DATA.glob("networks/ctu-[5u]*")},
    **{
        f"IoT-23 {name}": [file]
        for name in ("20-1", "21-1", "8-1", "34-1")
        for file in IOT23_CAPTURES
        if f"-{name}" in file.name
    },
}


def flows_of(name: str) -> tuple[pa.Table, np.ndarray]:
    """With the day of each, from 0. A log that has no second day is slowed down until it lasts two."""
    flows = pa.concat_tables(normalise.to_flows(read_table(file)) for file in LOGS[name])
    duration_s = flows["duration_s"].to_numpy()
    ends_s = flows["start_s"].to_numpy() + duration_s
    first_s, last_s = np.quantile(ends_s, [0.001, 0.999])
    days = (ends_s - first_s) / (DAY_S if name == SERVER else (last_s - first_s) / 2)
    columns = {
        "ts": 1.7e9 + days * DAY_S - duration_s,
        "id.orig_h": flows["source"],
        "id.orig_p": flows["source_port"],
        "id.resp_h": flows["destination"],
        "id.resp_p": flows["destination_port"],
        "proto": flows["protocol"],
        "service": flows["service"],
        "duration": duration_s,
        "conn_state": flows["state"],
        "orig_pkts": flows["packets_sent"],
        "orig_ip_bytes": flows["ip_bytes_sent"],
        "resp_pkts": flows["packets_back"],
        "resp_ip_bytes": flows["ip_bytes_back"],
    }
    order = np.argsort(days, kind="stable")
    return pa.table(columns).take(order), days[order]


def measure(name: str, first_day: float, trained_on: str) -> list:
    """For each budget and each whole later day: the range, and the incidents that came."""
    flows, days = flows_of(name)
    found = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model, earlier, whole = folder / "model.fedids", folder / "earlier.parquet", folder / "whole.csv"
        pq.write_table(flows.filter((days >= first_day) & (days < first_day + 1)), earlier)
        flows.filter(days >= first_day).to_pandas().to_csv(whole, index=False)
        choices = Choices(unlabelled=True, as_flows=True)
        if trained_on == "demo":
            shutil.copy(demo_model(), model)
        else:
            simulate([earlier], choices=choices, test_share=0).save(folder)
        for budget in BUDGETS:
            forecast = calibrate(model, [earlier], choices, CalibrationOptions(None, budget, ["all"])).every.forecast
            detector = Detector(Options(model, str(whole), str(folder / "eve.json")))
            detector.run()
            times_s = np.array([row[0] for row in detector.store.execute("SELECT time_s FROM alerts")])
            alert_days = np.floor((times_s - 1.7e9) / DAY_S - first_day)
            for day in range(1, int(days[-1] - first_day + 0.02)):
                found.append([forecast.low, forecast.high, int(np.count_nonzero(alert_days == day))])
    return found


def row(name: str, days: list) -> dict:
    low, high, came = np.array(days).T
    return {
        "Logs": name,
        "Trials": len(came),
        "Within the range": np.count_nonzero((low <= came) & (came <= high)),
        "Below": np.count_nonzero(came < low),
        "Above": np.count_nonzero(came > high),
    }


if __name__ == "__main__":
    demo_model()
    starts = {name: (0, 0.5, 1) if name == SERVER else (0,) for name in LOGS}
    jobs = [(name, first, model) for name in LOGS for first in starts[name] for model in ("demo", "own")]
    runs = kept_runs("forecast", measure, jobs, parallel=False)
    rows = (row(name, [day for job in jobs if job[0] == name for day in runs[job]]) for name in LOGS)
    publish("alerts.md", "forecast", rows)

"""Each IoT-23 capture in turn joins the other seven without its labels.

python benchmarks/joining.py
"""

import re
import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import beta

import fedids
from common import IOT23_CAPTURES, kept_runs, publish
from fedids.flows import normalise
from fedids.readers.table_files import read_table
from fedids.records import Choices
from fedids.records.loading import read_records
from fedids_client.acceptance.checks import AcceptanceTest
from fedids_client.dispatch import Site
from fedids_detect.alerts.alarms import find_alarms, incident_starts_s, summarise
from fedids_detect.calibration.calibrate import CalibrationOptions, calibrate
from fedids_detect.clock import Clock
from fedids_protocol.settings import Settings
from fedids_sim.runtime.federation import federate

CAPTURES = {re.search(r"\d+-1", file.name)[0]: file for file in IOT23_CAPTURES}


def measure(capture: str) -> dict:
    file = CAPTURES[capture]
    parts = {name: read_records(path, Choices(unlabelled=name == capture)) for name, path in CAPTURES.items()}
    outcome, _ = federate([Site(name, part, np.zeros(len(part), bool)) for name, part in parts.items()], Settings())
    classes, flows = read_records(file, Choices()).labels.classes(), normalise.to_flows(read_table(file))
    trial = AcceptanceTest(outcome.model, parts[capture], np.zeros(len(classes), bool))
    trial.calibrate(None)
    alerts, benign = trial.predictions.alerts, classes == 0
    false = np.flatnonzero(alerts & benign)
    times = Clock().read(flows["start_s"].to_numpy() + flows["duration_s"].to_numpy())
    table = summarise(flows, trial.predictions, times.own_s, times.hours).take(false)
    incidents = incident_starts_s([find_alarms(table, outcome.model, trial.predictions.alert_thresholds)])

    first = round(0.7 * len(classes))
    with tempfile.TemporaryDirectory() as scratch:
        model, earlier = Path(scratch, "model.fedids"), Path(scratch, "earlier.csv")
        model.write_bytes(outcome.model_bytes)
        read_table(file).slice(0, first).to_pandas().to_csv(earlier, index=False)
        calibrate(model, [earlier], Choices(), CalibrationOptions())
        later = fedids.load(model).score(file)["alert"].to_numpy()[first:]
    return {
        "caught": alerts[~benign].sum(),
        "attacks": (~benign).sum(),
        "false": len(false),
        "benign": benign.sum(),
        "false incidents": len(list(incidents)),
        "hosts": len(flows["source"].unique()),
        "days": np.ptp(flows["start_s"].to_numpy()) / 86_400,
        "later false": later[benign[first:]].sum(),
        "later benign": benign[first:].sum(),
        "later caught": later[~benign[first:]].sum(),
        "later attacks": (~benign[first:]).sum(),
    }


def row(capture: str, run: dict) -> dict:
    false, benign = run["later false"], run["later benign"]
    bound = beta.ppf(0.05, false, benign - false + 1) if false else 0
    rate = run["false incidents"] / run["hosts"] / run["days"]
    return {
        "Capture": capture,
        "Attacks caught": f"{run['caught']:,.0f} of {run['attacks']:,.0f}",
        "False alarms": f"{run['false']:,.0f} of {run['benign']:,.0f} ({run['false'] / run['benign']:.2%})",
        "False incidents a host and day": f"{rate:.1f} ({run['hosts']} hosts)",
        "After calibrating: caught": f"{run['later caught']:,.0f} of {run['later attacks']:,.0f}",
        "False alarms (lower bound)": f"{false:,.0f} of {benign:,.0f} ({bound:.2%})",
    }


if __name__ == "__main__":
    runs = kept_runs("joining", measure, [(capture,) for capture in CAPTURES])
    publish("benchmarks.md", "joining", (row(capture, run) for (capture,), run in runs.items()))

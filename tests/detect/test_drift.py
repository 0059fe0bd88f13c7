import json

import pandas as pd
import pytest

from detector_rig import as_rows, split_log
from fedids_sim.traffic import generate


def drift(run, model, *logs):
    """After these logs, one straight after another."""
    rows, start_s = [], 1.7e9
    for log in logs:
        part = pd.DataFrame(as_rows(log))
        rows.append(part.assign(ts=part["ts"] - part["ts"].min() + start_s))
        start_s = rows[-1]["ts"].max()
    pd.concat(rows).to_csv("stream.csv", index=False)
    assert run(f"detect {model} stream.csv --state s --out out")[0] == 0
    return json.loads(run("status s --json")[1])["drift"]


def test_bursts_of_attacks_are_no_drift(run, flow_model, tmp_path):
    generate(tmp_path / "a.log", 30_000, 1)
    assert drift(run, flow_model, tmp_path / "a.log")["features"] == []


@pytest.mark.parametrize("calibrated", [False, True])
def test_a_change_is_reported_with_the_features_that_moved(run, flow_model, flow_files, tmp_path, calibrated):
    (model := tmp_path / "model.fedids").write_bytes(flow_model.read_bytes())
    header, lines = split_log(flow_files[2])
    slower = [
        "\t".join([*cells[:8], str(float(cells[8]) + 30), *cells[9:]]) for cells in (x.split("\t") for x in lines)
    ]
    (tmp_path / "b.log").write_text(header + "".join(slower[:2000]))
    if calibrated:
        run(f"calibrate {model} {flow_files[2]}")
    found = drift(run, model, *[flow_files[2]] * (not calibrated), tmp_path / "b.log")
    assert (found["detected"], found["features"][0], "own" in found["baseline"]) == (True, "duration_s", calibrated)
    assert "protocol" not in found["features"]

"""The detector reads exports, shuffled logs and spreadsheets as `fedids score` does."""

import os
import random
import threading

import pandas as pd
import pytest

from detector_rig import as_rows, detect
from fedids.readers import flow_buffer
from flow_logs import as_argus, as_csv, as_goflow2, as_tabs, connections, one_way
from samples import meters

ROWS = connections(700)
FORMS = {
    "nfdump": as_csv(one_way(ROWS)),
    "nfdump in any order": as_csv(random.Random(0).sample(one_way(ROWS), 2 * len(ROWS))),
    "goflow2": as_goflow2(ROWS),
    "Argus": as_csv(as_argus(ROWS)),
    "shuffled Zeek": as_tabs(random.Random(0).sample(ROWS, len(ROWS))),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file(flow_model, flow_run, tmp_path, form):
    (tmp_path / "log").write_text(FORMS[form])
    _, scores = detect(flow_model, tmp_path / "log", tmp_path)
    pd.testing.assert_frame_equal(scores, flow_run.model.score(tmp_path / "log"), atol=1e-5)


def test_one_way_records_through_a_pipe_line_by_line(flow_model, flow_run, tmp_path, monkeypatch):
    monkeypatch.setattr(flow_buffer, "PAUSE_S", 60)  # A loaded machine may stall the writer.
    (tmp_path / "log").write_text(FORMS["nfdump"])
    os.mkfifo(tmp_path / "pipe")

    def write():
        with (tmp_path / "pipe").open("w", buffering=1) as pipe:
            pipe.writelines(FORMS["nfdump"].splitlines(keepends=True))

    threading.Thread(target=write, daemon=True).start()
    _, scores = detect(flow_model, tmp_path / "pipe", tmp_path)
    pd.testing.assert_frame_equal(scores, flow_run.model.score(tmp_path / "log"), atol=1e-5)


def test_alerts_keep_an_address_that_looks_like_a_number(flow_model, flow_files, tmp_path):
    rows = [ROWS[0] | {key: row[key] for key in ROWS[0] if key in row} for row in as_rows(flow_files[1])[:3000]]
    (tmp_path / "log.csv").write_text(as_csv([row | {"id.resp_h": "192.168.100.147"} for row in rows]))
    alerts, _ = detect(flow_model, tmp_path / "log.csv", tmp_path)
    assert {alert["dest_ip"] for alert in alerts} == {"192.168.100.147"}


def test_a_saved_spreadsheet(model_path, table_run, tmp_path):
    table = meters(3000, seed=5)
    (tmp_path / "sheet.csv").write_text(table.to_csv(index=False, sep=";", decimal=",") + "Total;9999;99,5;;;\n")
    _, scores = detect(model_path, tmp_path / "sheet.csv", tmp_path)
    pd.testing.assert_frame_equal(scores, table_run.model.score(table), atol=1e-5)

"""A slip on the command line destroys no log, and does not read as an all-clear."""

import shutil

import pytest

from detector_rig import split_log


@pytest.fixture
def log(flow_files, tmp_path):
    header, lines = split_log(flow_files[1])
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/conn.log").write_text(header + "".join(lines[:200]))
    return tmp_path / "logs/conn.log"


@pytest.mark.parametrize("source", ["logs", "other.log", "logs/conn.log"])
@pytest.mark.parametrize("flags", ["--out logs/conn.log", "--out alerts.json --scores logs/conn.log"])
def test_an_output_does_not_replace_a_log(run, flow_model, log, source, flags):
    content = log.read_bytes()
    shutil.copy(log, "other.log")
    status, _, error = run(f"detect {flow_model} {source} {flags}")
    assert (status, log.read_bytes()) == (2, content)
    assert "logs/conn.log: it would be" in error


def test_outputs_in_the_input_folder_are_replaced_by_the_next_replay(run, flow_model, flow_files, log):
    shutil.copy(flow_files[1], log)
    command = f"detect {flow_model} logs --out logs/eve.json --scores logs/scores.csv"
    assert run(command)[0] == 0
    alerts = log.with_name("eve.json").read_text()
    assert run(command)[0] == 0
    assert log.with_name("eve.json").read_text() == alerts != ""


def test_alerts_and_scores_cannot_share_a_file(run, flow_model, log):
    status, _, error = run(f"detect {flow_model} {log} --out both --scores ./both")
    assert (status, "a file each" in error) == (2, True)


def test_a_filter_that_nothing_could_fit_is_named(run, flow_model, log, caplog):
    run(f"detect {flow_model} {log} --state state --out alerts.json")
    for flags, warning in [("--class flod", "'flod' is no class"), ("--verdict bengin", "'bengin' is no verdict")]:
        assert warning in run(f"alerts state {flags}")[2] + caplog.text
    caplog.clear()
    assert "is no" not in run("alerts state --class Flood --verdict benign")[2] + caplog.text

"""An allowlist row that could never match, or would match everything, is refused with its cause."""

import shutil
from pathlib import Path

import pytest

from incident_rig import append, trickle
from samples import KEPT_MODELS


@pytest.mark.parametrize("command", ["detect", "calibrate"])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("10.0.0.1,,port scan,", "row 2 below the header: no alert has the class 'port scan'"),
        ("10.0.0.1,,benign,", "no alert has the class 'benign'"),
        ("10.0.0.1,,-,", "no alert has the class '-'"),
        ("scanner.example.org,,,", "'scanner.example.org' is no address or network"),
        ("-,,,", "'-' is no address"),
        ("n/a,22,,", "'n/a' is no address"),
        ("10.0.0.1-10.0.0.9,,,", "is no address"),
        ("10.0.0.1,ssh,,", "'ssh' is no port number"),
        ("10.0.0.1,,,31 March", "'31 March'"),
    ],
)
def test_a_row_that_cannot_work_is_refused(run, flow_model, command, row, cause):
    Path("allow.csv").write_text(f"host,port,class,until\n10.0.0.2,,unknown,\n{row}\n")
    append("conn.log", trickle())
    status, _, error = run(f"{command} {shutil.copy(flow_model, '.')} conn.log --allow allow.csv")
    assert status == 2
    assert "allow.csv" in error
    assert cause in error


def test_a_row_that_is_past_its_date_is_mentioned(run, flow_model):
    Path("allow.csv").write_text("host,until\n10.0.0.1,2020-01-01\n10.0.0.2,\n")
    append("conn.log", trickle())
    status, _, error = run(f"detect {flow_model} conn.log --allow allow.csv")
    assert (status, "past their date, and allow nothing: 1" in error) == (0, True)


def test_a_rollback_to_a_model_without_the_class_does_not_stop_the_detector(run, flow_model):
    older = KEPT_MODELS / "1/anomalies.fedids"
    Path("allow.csv").write_text("class\nflood\n")
    append("conn.log", trickle())
    assert run(f"detect {older} conn.log --allow allow.csv --state fresh")[0] == 2
    for model in (flow_model, older, older):
        assert run(f"detect {model} conn.log --allow allow.csv --state s")[0] == 0

"""No change of model costs a record."""

import pandas as pd
import pytest

import fedids
from detector_rig import Running, append, count
from fedids.storage.atomic import write_files
from fedids_sim.simulation import simulate
from samples import TINY, meters


def with_amps(rows):
    return rows.assign(Amps=rows["Volts"] / 7)


def as_lines(rows, form, header=True):
    return rows.to_csv(index=False, header=header) if form == "csv" else rows.to_json(orient="records", lines=True)


@pytest.fixture(scope="module")
def wider(tmp_path_factory):
    """A model that needs one more column."""
    file = tmp_path_factory.mktemp("wider") / "meters.csv"
    with_amps(meters(1500)).to_csv(file, index=False)
    return simulate([file], sites=2, settings=TINY)


@pytest.mark.parametrize("form", ["csv", "json"])
def test_a_model_that_needs_another_column_waits_for_it(run, model_path, wider, tmp_path, form):
    rows, file = meters(300, seed=3), tmp_path / "rows"
    write_files(tmp_path, {"model.fedids": model_path.read_bytes()})
    append(file, as_lines(rows[:100], form))
    with Running(tmp_path, tmp_path / "model.fedids", file, "--follow") as detector:
        detector.await_count(100)
        write_files(tmp_path, {"model.fedids": wider.model_bytes})
        detector.await_ticks()
        append(file, as_lines(rows[100:200], form, header=False))
        detector.await_count(200)
        detector.await_problem("lacks the column 'amps'")
        assert run(f"status {detector.state} --check")[0] == 1
        append(file, as_lines(with_amps(rows[200:]), form))
        detector.await_count(300)
        detector.await_no_problem()
        assert detector.status()["model"] == wider.model.version
    expected = [fedids.load(model_path).score(rows[:200]), wider.model.score(with_amps(rows[200:]))]
    pd.testing.assert_frame_equal(pd.read_csv(detector.scores), pd.concat(expected, ignore_index=True), atol=1e-5)


@pytest.mark.parametrize("form", ["csv", "json"])
def test_a_restart_with_such_a_model_reads_nothing(run, model_path, wider, tmp_path, form):
    rows = meters(200, seed=3)
    write_files(tmp_path, {"wider.fedids": wider.model_bytes})
    append(tmp_path / "rows", as_lines(rows[:100], form))
    assert run(f"detect {model_path} rows --state s --out out")[0] == 0
    append(tmp_path / "rows", as_lines(rows[100:], form, header=False))
    status, _, error = run("detect wider.fedids rows --state s --out out")
    assert (status, "lacks the column 'amps'" in error) == (2, True)
    assert run(f"detect {model_path} rows --state s --out out")[0] == 0
    assert (count(tmp_path / "s"), count(tmp_path / "s", "rejected_lines")) == (200, 0)

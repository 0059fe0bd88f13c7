import logging
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from detector_rig import detect
from fedids_cli.main import main
from fedids_sim.simulation import simulate
from fedids_sim.synthetic.traffic import generate
from released_rig import Released
from samples import QUICK, meters

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("FEDIDS_DATA"):
        pytest.skip("FEDIDS_DATA does not name the folder of public datasets, which may not be redistributed")
    return Path(os.environ["FEDIDS_DATA"])


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    return Released(tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="session")
def table_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "meters.csv"
    meters(3000).to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def table_run(table_file):
    run = simulate([table_file], sites=3, partition="solo", settings=QUICK)
    run.save(table_file.parent)
    return run


@pytest.fixture(scope="session")
def model_path(table_file, table_run):
    return table_file.parent / "model.fedids"


@pytest.fixture(scope="session")
def flow_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flows")
    files = [folder / f"site-{site}.log" for site in range(3)]
    for site, attacks in enumerate([["scan"], ["flood", "password"], []]):
        generate(files[site], 9000, site, attacks)
    return files


@pytest.fixture(scope="session")
def flow_run(flow_files):
    return simulate(flow_files, settings=QUICK)


@pytest.fixture(scope="session")
def flow_model(flow_files, flow_run):
    flow_run.save(flow_files[0].parent)
    return flow_files[0].parent / "model.fedids"


@pytest.fixture(scope="session")
def clean_run(flow_model, flow_files, tmp_path_factory):
    """The alerts and scores of one undisturbed run over the second site's log."""
    alerts, scores = detect(flow_model, flow_files[1], tmp_path_factory.mktemp("clean"))
    assert len(alerts) > 3
    return alerts, scores


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The command, in this process and in an empty folder. Gives its exit status, its output and its errors."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["fedids", *shlex.split(line)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    yield run
    logging.getLogger("fedids").handlers.clear()


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "none", disk], capture_output=True).returncode:
        pytest.skip("a small disk needs the right to mount")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)

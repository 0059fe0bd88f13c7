import os
from pathlib import Path

import pytest
from hypothesis import settings

from fedids_sim.simulation import simulate
from fedids_sim.traffic import generate
from samples import QUICK, meters

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("FEDIDS_DATA"):
        pytest.skip("FEDIDS_DATA does not name the folder of public datasets, which may not be redistributed")
    return Path(os.environ["FEDIDS_DATA"])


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

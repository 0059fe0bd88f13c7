"""Surveys, trainings and updates on public datasets."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from fedids.model import model_file
from fedids.records import Choices
from fedids.records.loading import read_records
from fedids_protocol.settings import Settings
from fedids_server.stages.incremental.update import BaseModelState
from fedids_sim.local_schema import discover_alone
from fedids_sim.runtime.federation import federate
from fedids_sim.simulation import simulate
from samples import QUICK, sites_of


def test_3000_rows_of_nsl_kdd_give_a_threshold_that_catches(data, tmp_path):
    table = pd.read_csv(data / "as-downloaded/KDDTest-21.with-header.txt").sample(3000, random_state=50)
    table.to_csv(tmp_path / "kdd.csv", index=False)
    run = simulate([tmp_path / "kdd.csv"], Choices(drop=["#correctly_predicted"]), sites=3, settings=QUICK)
    assert run.results.evaluation.alerts.miss_rate < 0.55
    assert run.results.evaluation.alerts.false_alarm_rate < 0.02


@pytest.mark.parametrize(
    "file",
    [
        "unsw-nb15/NUSW10000.csv",
        "netflow-v2/NF-CSE-CIC-IDS2018-V2_test.parquet",
        "ton-iot/train_test_network.parquet",
        "as-downloaded/KDDTest-21.with-header.txt",
    ],
)
def test_no_real_feature_is_taken_for_a_leak_even_in_an_unknown_dataset(data, file):
    records = read_records(data / file, Choices())
    records = dataclasses.replace(records, vetted=frozenset()).take(
        np.arange(0, len(records), 1 + len(records) // 8000)
    )
    reasons = {"constant", "nearly constant", "empty", "too few rows with each value"}
    assert {name: why for name, why in discover_alone(records).left_out.items() if why not in reasons} == {}


def test_a_class_without_rows_still_raises_alerts_after_many_updates(tmp_path, data):
    table = pd.read_csv(data / "as-downloaded/KDDTest-21.with-header.txt").iloc[:, :-1].sample(frac=1, random_state=0)
    table = table[table["label"].isin(table["label"].value_counts().index[:8])]
    new, tables = table[:2500], [table[2500 + site :: 3] for site in range(3)]

    def alerts(outcome):
        return model_file.from_bytes(outcome.model_bytes).score(new)["alert"].groupby(new["label"]).mean()

    settings = Settings(heads={"generations": 3, "trees": 24, "steps": 8}, members={"plain_head": {}})
    first = outcome = federate(sites_of(tmp_path, tables), settings)[0]
    sites = sites_of(tmp_path, [rows[~rows["label"].isin(["guess_passwd", "mscan"])] for rows in tables])
    for _ in range(3):
        outcome = federate(sites, settings, earlier=BaseModelState(outcome.model, outcome.incremental_state))[0]
    assert alerts(first)["guess_passwd"] > 0.5
    assert (alerts(outcome) - alerts(first)).min() > -0.1
    assert alerts(outcome)["normal"] < 0.01

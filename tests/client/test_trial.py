from dataclasses import replace

import numpy as np
import pytest

from fedids.loading import read_records
from fedids.records import Choices
from fedids_client.service.policy import Acceptance
from fedids_client.service.trial import Trial
from fedids_sim.simulation import simulate
from samples import QUICK


@pytest.fixture
def found(table_run, table_file):
    records = read_records(table_file, Choices())
    held_back, marked = np.arange(len(records)) < 1000, np.zeros(len(records), bool)
    current = Trial(table_run.model, records, held_back)
    return lambda new: [each.what for each in Trial(new, records, held_back).setbacks(current, marked, Acceptance())]


def test_a_model_from_another_seed_is_taken(found, table_file):
    assert found(simulate([table_file], sites=3, settings=QUICK.model_copy(update={"seed": 7})).model) == []


def test_each_kind_of_setback_is_seen(found, table_run):
    model = table_run.model
    silent, noisy = (model.alarm.model_copy(update={"log_odds": at, "anomaly": 30}) for at in (30, -30))
    assert found(replace(model, alarm=silent)) == ["fewer attacks raise an alert"]
    assert found(replace(model, alarm=noisy)) == ["more benign rows raise an alert"]
    assert found(replace(model, classes=["Normal", "Spoof", "Flood"])) == ["fewer attacks get their right class"]

from dataclasses import replace

import numpy as np
import pytest

from fedids.calibration import Threshold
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


def test_a_threshold_that_came_out_high_is_lowered_but_only_within_its_bound(table_run, table_file):
    records, model = read_records(table_file, Choices()), table_run.model
    held_back, marked = np.arange(len(records)) < 300, np.zeros(len(records), bool)
    current = Trial(model, records, held_back)

    def setbacks(**alarm):
        new = Trial(replace(model, alarm=model.alarm.model_copy(update=alarm)), records, held_back)
        new.keep_pace(current, Threshold(alarm=new.model.alarm, basis=""))
        return new.setbacks(current, marked, Acceptance())

    assert setbacks(log_odds=20) == []
    assert setbacks(log_odds=20, least_log_odds=20) != []


def test_a_site_without_labels_judges_by_incidents_and_confirmed_alerts(flow_run, flow_files):
    labelled, model = read_records(flow_files[1], Choices()), flow_run.model
    marked = (labelled.labels.classes() > 0) & (np.arange(len(labelled)) < 2000)
    records = replace(labelled.without(~marked), is_unlabelled=~marked)
    current = Trial(model, records, marked & False)

    def setbacks(log_odds):
        changed = replace(model, alarm=model.alarm.model_copy(update={"log_odds": log_odds, "anomaly": 30}))
        return [found.what for found in Trial(changed, records, marked & False).setbacks(current, marked, Acceptance())]

    assert setbacks(model.alarm.log_odds) == []
    assert setbacks(30) == ["confirmed alerts are missed"]
    assert setbacks(-30) == ["unlabelled rows make more incidents"]

"""A site that missed a training tries its model."""

import numpy as np
import pytest

from fedids.model import model_file
from fedids.model.site_thresholds import SiteThreshold, SiteThresholds
from fedids.records import Choices
from fedids.records.loading import read_records
from fedids_client.acceptance.review import ModelReview
from fedids_client.policy.site_policy import Acceptance
from fedids_protocol.messages import Offer
from fedids_protocol.settings import Settings
from fedids_sim.runtime.federation import federate
from samples import QUICK, meters, sites_of


@pytest.fixture(scope="module")
def offer(tmp_path_factory):
    """Of a model that has never seen spoofing."""
    tables = [meters(1000, seed).query("Label != 'Spoof'") for seed in range(3)]
    settings = Settings(heads=QUICK.heads, members={"plain_head": {}})
    outcome, results = federate(sites_of(tmp_path_factory.mktemp("offer"), tables), settings)
    return Offer(run="run", model=outcome.model_bytes, begin=outcome.begin, query=outcome.query, results=results)


def judged(folder, offer, table, number=2):
    table.to_csv(folder / "late.csv", index=False)
    records = read_records(folder / "late.csv", Choices())
    model_review = ModelReview(folder, "late", records, np.zeros(len(records), bool), Acceptance())
    return model_review.review(offer, model_file.from_bytes(offer.model), number)


def test_a_late_site_tests_a_model_on_its_own_spellings(tmp_path, offer):
    table = meters(2000, 7).query("Label != 'Spoof'")
    found = judged(tmp_path, offer, table.assign(Label=table["Label"].str.upper()))
    assert (found.decision, found.caught > 0.8, found.false_alarm_rate < 0.05) == ("taken", True, True)


def test_a_late_site_tests_a_model_on_attacks_that_the_training_lacked(tmp_path, offer, table_run):
    (tmp_path / "model.fedids").write_bytes(table_run.model_bytes)
    found = judged(tmp_path, offer, meters(2000, 7))
    assert (found.decision, "fewer attacks" in found.reason) == ("refused", True)


def test_an_equal_model_leaves_the_threshold_that_the_site_has_set(tmp_path, offer):
    judged(tmp_path, offer, meters(500, 7))
    model = model_file.load(path := tmp_path / "model.fedids")
    own = model.alert_thresholds.model_copy(update={"log_odds": 7.5})
    SiteThresholds.save(
        path, model.sha256, SiteThreshold(alert_thresholds=own, basis="a month of logs", is_requested=True)
    )
    judged(tmp_path, offer, meters(500, 7), number=3)
    assert model_file.load(path).alert_thresholds == own

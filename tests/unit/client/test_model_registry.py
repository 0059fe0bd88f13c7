"""The models that a site keeps, and what it keeps beside them."""

from dataclasses import replace

import pytest

from fedids.model import model_file
from fedids.model.site_thresholds import SiteThreshold, SiteThresholds
from fedids_certs.authority import Authority
from fedids_certs.invitation import Release
from fedids_client.state import models
from fedids_client.state.model_registry import AcceptanceResult


@pytest.fixture
def authority(tmp_path):
    return Authority.create(tmp_path / "federation", "127.0.0.1", 1)


@pytest.fixture
def offer(tmp_path, authority, table_run):
    """Shelves a model as a site does. Its own threshold is half the model's number."""

    def offer(number, verdict="taken", like=None):
        alert_thresholds = table_run.model.alert_thresholds
        packed = model_file.to_bytes(
            replace(
                table_run.model,
                alert_thresholds=alert_thresholds.model_copy(update={"log_odds": -(like or number) / 2}),
            )
        )
        release = Release(version=number, manifest_sha256=model_file.manifest_sha256(packed))
        own = SiteThreshold(
            alert_thresholds=alert_thresholds.model_copy(update={"log_odds": (like or number) / 2}), basis=""
        )
        SiteThresholds.save(tmp_path / models.CURRENT, release.manifest_sha256, own)
        signed = model_file.with_signature(packed, authority.sign(release).model_dump_json())
        models.register(tmp_path, number, signed, AcceptanceResult(decision=verdict))

    return offer


def threshold_in_use(folder):
    """As the number of the model that it was made for."""
    return 2 * model_file.load(folder / models.CURRENT).alert_thresholds.log_odds


def test_a_pinned_model_keeps_the_sites_threshold_and_those_of_deleted_models_go(tmp_path, authority, offer):
    offer(1)
    models.switch(tmp_path, authority.invitation, 1, pin=True)
    for number in range(2, 44):
        offer(number)
    assert threshold_in_use(tmp_path) == 1
    kept = [
        2 * each.alert_thresholds.log_odds for each in SiteThresholds.load(tmp_path / models.CURRENT).by_model.values()
    ]
    assert kept == sorted(int(file.stem) for file in tmp_path.glob("models/*")) == [1, *range(24, 44)]


def test_equal_models_share_a_threshold_until_the_last_of_them_goes(tmp_path, offer, monkeypatch):
    monkeypatch.setattr(models, "KEPT_MODELS", 2)
    for number in range(1, 5):
        offer(number, like=1)
    assert threshold_in_use(tmp_path) == 1
    assert sorted(file.stem for file in tmp_path.glob("models/*")) == ["3", "4"]


def test_refused_models_do_not_push_out_the_one_to_roll_back_to(tmp_path, authority, offer, monkeypatch):
    monkeypatch.setattr(models, "KEPT_MODELS", 2)
    for number in range(1, 8):
        offer(number, "taken" if number < 3 else "refused")
    assert (models.roll_back(tmp_path, authority.invitation), threshold_in_use(tmp_path)) == (1, 1)

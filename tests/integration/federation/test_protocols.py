"""Parties on different releases. Each is today's code, told that its protocol number is another."""

import json
from unittest.mock import patch

import pytest

from fedids.features import versions
from fedids.features.declaration import FeatureVersion, FlowFeature, Unit
from fedids.model.model_file import Versions, versions_of
from fedids_client.service import message_handler
from fedids_protocol import version
from fedids_protocol.model_versions import NEWEST_MODEL
from simulated import trained
from simulated.federation import SimulatedRig

N = version.PROTOCOL + 2
TODAYS_MODELS = NEWEST_MODEL[version.PROTOCOL]
SITES = ["east", "north", "south", "west"]


@pytest.fixture(autouse=True)
def later_protocols():
    with patch.dict(NEWEST_MODEL, dict.fromkeys(range(version.PROTOCOL + 1, N + 3), TODAYS_MODELS)):
        yield


@pytest.fixture
def rig(built_once, tmp_path):
    """Four sites that have trained once. Nothing runs yet."""
    with SimulatedRig(trained.copy_of(trained.on_meters, built_once, tmp_path)) as rig:
        yield rig


def release(protocol):
    return [
        patch.object(version, "PROTOCOL", protocol),
        patch.object(message_handler, "version", lambda name: f"0.{protocol}.0"),
    ]


def start(rig, coordinator=None, **sites):
    """Start or restart these parties, each on the release with its number."""
    if coordinator:
        rig.start_coordinator(patches=release(coordinator))
    for site, protocol in sites.items():
        rig.start_site(site, *release(protocol))


def everyone(protocol):
    return dict.fromkeys(SITES, protocol)


def spoken_in_last_training(rig, site):
    rounds = [line for line in rig.audit(site) if line["masked_sums"]]
    return {line["protocol"] for line in rounds if line["run"] == rounds[-1]["run"]}


def with_new_model(rig):
    return [site for site in SITES if rig.model(site) == rig.model("federation")]


def problems(rig):
    return {site["name"]: site["problem"] for site in rig.status()["sites"] if site.get("problem")}


@pytest.mark.parametrize(
    ("coordinator", "sites", "spoken"),
    [
        (N, everyone(N) | {"west": N - 1}, N - 1),
        (N - 1, everyone(N - 1) | {"east": N, "west": N}, N - 1),
        (N, everyone(N) | {"west": N + 1}, N),
    ],
    ids=["a site is behind", "some sites are ahead", "the newer of two common numbers"],
)
def test_neighbouring_releases_train_together_in_the_highest_common_protocol(rig, coordinator, sites, spoken):
    start(rig, coordinator, **sites)
    printed = rig.train("--update")
    assert with_new_model(rig) == SITES
    assert [spoken_in_last_training(rig, site) for site in SITES] == [{spoken}] * 4
    assert rig.status()["training"]["protocol"] == spoken
    assert (f"the newest of west (fedids 0.{N - 1}.0)" in printed) == (spoken < coordinator)


@pytest.mark.parametrize(("west", "older"), [(N - 2, "site"), (N + 2, "coordinator")])
def test_two_numbers_apart_both_sides_say_who_must_upgrade_and_the_others_train(rig, west, older):
    start(rig, N, **everyone(N) | {"west": west})
    advice = f"the {older} must upgrade fedids"
    assert f"west cannot take part, because {advice}" in rig.train("--update")
    assert with_new_model(rig) == ["east", "north", "south"]
    assert advice in rig.log("west")
    assert advice in rig.status("west")["connection"]
    assert f"Refused west: {advice}" in rig.log("coordinator")
    assert advice in problems(rig)["west"]

    start(rig, west=N)
    rig.wait_for(lambda: with_new_model(rig) == SITES)


@pytest.mark.parametrize(
    ("most", "west", "spoken", "to_upgrade"), [(N + 1, N - 1, N, "west"), (N - 1, N + 1, N - 1, "east, north, south")]
)
def test_without_a_number_for_all_the_most_sites_train_and_the_rest_get_the_model(rig, most, west, spoken, to_upgrade):
    start(rig, N, **everyone(most) | {"west": west})
    printed = rig.train("--update")
    assert f"west speaks protocols {west - 1} and {west}, and this training protocol {spoken}" in printed
    assert f"upgrade fedids at {to_upgrade}. The others train without it." in printed
    assert spoken_in_last_training(rig, "north") == {spoken}
    rig.wait_for(lambda: with_new_model(rig) == SITES)


def test_a_resumed_training_keeps_its_number_although_everyone_has_upgraded(rig):
    start(rig, N - 1, **everyone(N - 1))
    rig.train_until_frozen("west", "train.sums", "--update")
    start(rig, N, **everyone(N))
    assert "Resuming after" in rig.finish_training()
    assert spoken_in_last_training(rig, "north") == {N - 1}


def test_a_training_in_a_number_that_the_coordinator_has_dropped_starts_again(rig):
    start(rig, N - 1, **everyone(N - 2))
    rig.train_until_frozen("west", "train.sums", "--update")
    start(rig, N, **everyone(N))
    assert f"no longer speaks protocol {N - 2}" in rig.finish_training()
    assert spoken_in_last_training(rig, "north") == {N}


def test_a_site_that_upgrades_past_the_trainings_number_is_dropped_from_it(rig):
    start(rig, N, **everyone(N - 1))
    rig.train_until_frozen("west", "train.sums", "--update")
    start(rig, west=N + 1)
    assert "west has gone" in rig.finish_training()
    rig.wait_for(lambda: with_new_model(rig) == SITES)


def test_a_site_is_not_offered_a_model_that_it_cannot_open(rig):
    older_format = Versions(TODAYS_MODELS.format_version - 1, TODAYS_MODELS.feature_version)
    NEWEST_MODEL.update(dict.fromkeys(range(1, N), older_format))
    start(rig, N, east=N, north=N, south=N)
    rig.train("--update", "--patience", "5")
    offers = [line["in_reply_to"] for line in rig.audit("west")].count("train.offer")

    start(rig, west=N - 1)
    rig.pass_time(40)
    assert [line["in_reply_to"] for line in rig.audit("west")].count("train.offer") == offers
    assert problems(rig) == {"west": f"the site must upgrade fedids: the federation's model needs protocol {N}"}
    assert f"needs protocol {N}; upgrade fedids at this site" in rig.status("west")["problem"]

    # With west in the cohort, that model cannot be updated, and none is signed that west could not open.
    printed = rig.train("--update", status=1)
    assert "cannot open the model, so this is a full training" in printed
    assert f"the model is newer than protocol {N - 1} allows" in printed
    assert json.loads(rig.fedids("status", "federation", "--json"))["model_version"] == 2

    start(rig, west=N)
    rig.wait_for(lambda: with_new_model(rig) == SITES)


def test_a_new_feature_is_used_only_once_every_party_has_it(built_once, tmp_path):
    todays = TODAYS_MODELS.feature_version
    feature = FlowFeature(
        name="duration_ms",
        description="duration",
        unit=Unit("ms", is_whole=True),
        compute=lambda flows: 1000 * flows["duration_s"].to_numpy(),
    )
    NEWEST_MODEL[N] = TODAYS_MODELS._replace(feature_version=todays + 1)

    def with_the_feature():
        return [*release(N), patch.dict(versions.VERSIONS, {todays + 1: FeatureVersion(flow_features=(feature,))})]

    def trained_version(*flags):
        rig.train(*flags)
        assert with_new_model(rig) == SITES
        return versions_of(rig.model("federation")).feature_version

    with SimulatedRig(trained.copy_of(trained.on_logs, built_once, tmp_path)) as rig:
        start(rig, N - 1, west=N - 1)
        for site in ("east", "north", "south"):
            rig.start_site(site, *with_the_feature())
        assert trained_version("--update") == todays
        rig.start_coordinator(patches=with_the_feature())
        assert trained_version() == todays
        rig.start_site("west", *with_the_feature())
        rig.await_log("west", "Connected")
        assert trained_version() == todays + 1

"""Trainings in which a site is killed, slow or cut off, or the coordinator is killed."""

from unittest.mock import patch

import pytest

from fedids_client.dispatch import Site


def assert_all_have_the_usual_model(rig):
    """A wrong sum anywhere would give another model."""
    assert {rig.model(name) for name in rig.sites} == {rig.model("federation")} != {rig.first_model}
    assert rig.sha256("west") == rig.first_sha256


@pytest.mark.parametrize("query", ["histograms", "fit_leaves", "fit_fusion", "train.offer"])
def test_a_killed_site_rejoins(rig, query):
    rig.train_until_frozen("west", query)
    rig.start_site("west")
    assert ("west has restarted" in rig.finish_training()) == (query != "train.offer")
    assert_all_have_the_usual_model(rig)
    rig.assert_no_mask_was_reused()


@pytest.mark.parametrize("query", ["count_classes", "fit_leaves", "count_scores"])
def test_the_rest_finish_without_a_slow_site_whose_late_reply_finds_no_taker(rig, query):
    rig.train_until_frozen("west", query, "--patience", "5")
    late = rig.audit("west")[-1]
    rig.await_log("train", "west has gone")
    told = len(rig.log("west"))
    rig.thaw("west")
    assert "Finished without west" in rig.finish_training()
    assert "a reply came after its request was withdrawn" in rig.log("west")[told:]
    assert rig.model("north") == rig.model("federation")
    # Had the coordinator kept the late reply, it would need the others' very same answers to subtract.
    later = [line for line in rig.audit("north") if line.get("run") == late["run"] and "west" not in line["cohort"]]
    assert "list_names" not in later[0]["questions"]
    assert "leaves out a secret share" in rig.log("north")
    rig.assert_no_mask_was_reused()


def test_a_site_that_computes_is_awaited_beyond_the_patience_but_not_beyond_the_deadline(rig):
    rig.start_site("west", patch.object(Site, "answer", lambda site, query: rig.machine.sleep(3600)))
    rig.start_training("--patience", "5", "--deadline", "15")
    rig.await_log("train", "Training with east, north, south, west")
    rig.pass_time(14)
    assert "west has gone" not in rig.log("train")
    rig.pass_time(2)
    assert "west has gone" in rig.log("train")


def test_the_rest_must_still_make_a_cohort(rig):
    rig.edit_policy("north", "min_sites = 3", "min_sites = 4")
    rig.train_until_frozen("west", "add_trees", "--patience", "5")
    assert "north refused: a cohort of 3 is too small" in rig.finish_training(status=1)
    assert "a cohort of 3 is too small" in rig.log("north")
    assert rig.model("north") == rig.first_model


@pytest.mark.parametrize(("query", "skipped"), [("fit_leaves", "list_names"), ("fit_fusion", "train_network")])
def test_a_killed_coordinator_resumes_from_its_checkpoint(rig, query, skipped):
    rig.train_until_frozen("west", query)
    rig.start_coordinator()
    asked = len(rig.audit("north"))
    rig.thaw("west")
    assert "Resuming after" in rig.finish_training()
    assert not any(skipped in line.get("questions", ()) for line in rig.audit("north")[asked:])
    assert_all_have_the_usual_model(rig)
    rig.assert_no_mask_was_reused()


def test_a_site_survives_a_partition_of_30_seconds(rig):
    rig.train_until_frozen("west", "fit_leaves")
    rig.cut_off.add("west")
    rig.thaw("west")
    rig.pass_time(30)
    rig.cut_off.clear()
    assert "west has" not in rig.finish_training()
    assert "timed out" in rig.log("west")
    assert_all_have_the_usual_model(rig)
    rig.assert_no_mask_was_reused()


def test_the_command_gives_up_on_a_coordinator_that_stays_away(rig):
    rig.train_until_frozen("west", "count_classes")
    rig.kill("coordinator")
    assert "has stopped; it resumes this training when it is started again" in rig.finish_training(status=1)
    assert "is not running; start it with fedids coordinator" in rig.train(status=1)

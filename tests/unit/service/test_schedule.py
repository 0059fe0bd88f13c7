"""Which training the coordinator orders by itself, given its past trainings and what the sites last said."""

import json
import os
import time

import pytest

from fedids_protocol.messages import HealthReport, SiteStatus
from fedids_protocol.settings import Settings
from fedids_server.service.jobs import folders
from fedids_server.service.jobs.documents import JobReport, TrainingJob, Trigger
from fedids_server.service.jobs.schedule import Schedule, due_job

HOUR_S = 3600
DEFAULT = Schedule()


@pytest.fixture
def trained(tmp_path):
    def trained(hours_ago, *, decisions=None, is_adopted=True, **order):
        training = folders.enqueue(tmp_path, TrainingJob(**order))
        report = JobReport(state="done" if is_adopted else "failed", is_adopted=is_adopted, decisions=decisions or {})
        report.write(training.path / "progress.json")
        ordered_s = time.time() - hours_ago * HOUR_S
        os.utime(training.path / "order.json", (ordered_s, ordered_s))
        return training

    return trained


@pytest.fixture
def due(tmp_path):
    """The kind of training that is due and why, or None."""

    def due(schedule=DEFAULT, **heard):
        order = due_job(tmp_path, schedule, heard)
        return order and ("update" if order.is_update else "full", order.reason)

    return due


def site(drift=(), marked_hours_ago=1000, **status):
    counts = {"last_alert": 0, "records": 0, "rejected_lines": 0, "records_a_second": 0}
    marked_s = time.time() - marked_hours_ago * HOUR_S
    report = HealthReport(
        alerts=[], running=True, stalled=False, has_problem=False, drift=drift, marked_s=marked_s, **counts
    )
    return SiteStatus(**{"reviewed": 0, "in_use": None, "health_report": report} | status)


def test_nothing_is_due_before_the_first_model(trained, due):
    assert due(Schedule(train_every_h=1), east=site(drift=["bytes"])) is None
    trained(5, is_adopted=False)
    assert due(Schedule(train_every_h=1), east=site(drift=["bytes"])) is None


def test_nothing_is_due_without_a_reason(trained, due):
    trained(500)
    assert due(east=site(reviewed=1), west=site(health_report=None)) is None


@pytest.mark.parametrize(
    ("update_every_h", "train_every_h", "kind"), [(3, 11, None), (1, 11, "update"), (3, 9, "full"), (1, 9, "full")]
)
def test_updates_count_from_any_training_and_full_ones_from_the_last_full_one(
    trained, due, update_every_h, train_every_h, kind
):
    trained(10)
    trained(2, is_update=True)
    schedule = Schedule(update_every_h=update_every_h, train_every_h=train_every_h)
    assert due(schedule) == (kind and (kind, "the schedule"))


def test_the_least_gap_follows_a_failed_training_too(trained, due):
    trained(10)
    trained(0.2, is_adopted=False)
    assert due(east=site(drift=["bytes"])) is None
    assert due(Schedule(least_gap_min=10), east=site(drift=["bytes"])) == ("full", "drift at east")


@pytest.mark.parametrize(("marked_hours_ago", "is_due"), [(3, False), (1, True), (-1, False)])
def test_only_verdicts_between_the_last_training_and_now_call_for_an_update(trained, due, marked_hours_ago, is_due):
    trained(2)
    expected = ("update", "new verdicts at east") if is_due else None
    assert due(east=site(marked_hours_ago=marked_hours_ago), west=site()) == expected


@pytest.mark.parametrize(("hours_ago", "expected"), [(23, None), (25, ("full", "drift at east"))])
def test_a_training_that_did_not_end_the_drift_is_not_repeated_for_a_day(trained, due, hours_ago, expected):
    trained(hours_ago, trigger=Trigger.DRIFT)
    assert due(east=site(drift=["bytes"])) == expected


@pytest.mark.parametrize("site_status", [{"reviewed": 9}, {"has_another_model": True}])
def test_a_model_that_the_coordinator_lacks_calls_for_one_full_training(trained, due, site_status):
    trained(2)
    assert due(east=site(**site_status)) == ("full", "unknown models at east")
    trained(1, is_adopted=False, trigger=Trigger.UNKNOWN_MODELS)
    assert due(east=site(**site_status)) is None


def test_a_refused_update_calls_for_a_full_training_unless_the_site_refused_the_last_one_too(trained, due):
    trained(4, decisions={"east": "taken", "west": "refused"})
    trained(3, decisions={"east": "refused", "west": "refused"}, is_update=True)
    assert due() == ("full", "east refused an update")
    trained(2, decisions={"east": "refused", "west": "refused"})
    assert due() is None


def test_without_on_digests_only_the_clock_counts(trained, due):
    trained(3, decisions={"east": "taken"})
    trained(2, decisions={"east": "refused"}, is_update=True)
    east = site(drift=["bytes"], marked_hours_ago=1, reviewed=9)
    assert due(Schedule(on_digests=False), east=east) is None
    assert due(Schedule(on_digests=False, update_every_h=1), east=east) == ("update", "the schedule")


def test_the_order_has_the_current_models_settings_and_forgets_nothing(trained, tmp_path):
    trained(3, settings=Settings(seed=7), forget=("scan",))
    trained(2, settings=Settings(seed=8), is_adopted=False)
    order = due_job(tmp_path, Schedule(train_every_h=1), {})
    assert (order.settings.seed, order.forget) == (7, ())


def test_a_damaged_order_does_not_end_the_schedule(trained, due):
    (trained(3).path / "order.json").write_text("{")
    trained(2)
    assert due(Schedule(update_every_h=1)) == ("update", "the schedule")


@pytest.mark.parametrize(
    ("reason", "trigger"),
    [
        ("asked", Trigger.ASKED),
        ("the schedule", Trigger.SCHEDULE),
        ("drift at east, west", Trigger.DRIFT),
        ("new verdicts at drift", Trigger.NEW_VERDICTS),
        ("drift refused an update", Trigger.REFUSED_UPDATE),
        ("unknown models at east", Trigger.UNKNOWN_MODELS),
    ],
)
def test_a_job_that_was_stored_with_a_phrase_has_its_trigger_and_is_shown_as_before(tmp_path, reason, trigger):
    (file := tmp_path / "order.json").write_text(json.dumps({"format_version": 1, "reason": reason}))
    job = TrainingJob.read(file)
    assert (job.trigger, job.reason) == (trigger, reason)

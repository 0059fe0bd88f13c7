"""The rules by which the coordinator queues a job that nobody asked for. Each is a pure function of a `Situation`."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fedids.errors import InputError
from fedids.parsing.times import DAY_S
from fedids_protocol.messages import HealthReport, SiteStatus
from fedids_server.service.jobs import folders
from fedids_server.service.jobs.documents import TrainingJob, Trigger

_MINUTE_S = 60
_HOUR_S = 3600
_CLOCK_SKEW_S = 60  # A verdict from further in the future would call for one update after another.


@dataclass(frozen=True)
class Schedule:
    """The options of `fedids coordinator`.

    Attributes:
        call_every_s: How often each site is asked for its status.
        update_every_h: The longest time without any training. None for no limit.
        train_every_h: The longest time without a full training. None for no limit.
        least_gap_min: The shortest time between a job and the next one that nobody asked for.
        on_digests: Whether what the sites say may trigger a job.
        webhook: The URL to which notices are posted.
    """

    call_every_s: float = 30
    update_every_h: float | None = None
    train_every_h: float | None = None
    least_gap_min: float = 15
    on_digests: bool = True
    webhook: str | None = None


class PastJob(NamedTuple):
    """A job that was queued, whatever became of it."""

    job: TrainingJob
    number: int
    queued_s: float


class Due(NamedTuple):
    """A training that a rule calls for, with the sites that triggered it."""

    trigger: Trigger
    is_update: bool
    sites: Sequence[str] = ()


@dataclass(frozen=True)
class Situation:
    """All that the rules look at. Times are in seconds of Unix time.

    Attributes:
        history: The jobs so far, the oldest first. There is at least one.
        statuses: What each connected site last said.
        left_behind: The sites that refused the current model, if it is an update.
    """

    now_s: float
    history: Sequence[PastJob]
    statuses: Mapping[str, SiteStatus]
    left_behind: Sequence[str] = ()

    @property
    def last(self) -> PastJob:
        return self.history[-1]

    @property
    def last_full(self) -> PastJob:
        """The first job is a full training, whatever was asked for."""
        return next((past for past in reversed(self.history) if not past.job.is_update), self.history[0])

    @property
    def health_reports(self) -> dict[str, HealthReport]:
        return {site: status.health_report for site, status in self.statuses.items() if status.health_report}


def due_job(folder: Path, schedule: Schedule, statuses: Mapping[str, SiteStatus]) -> TrainingJob | None:
    """The job to queue now, if any. It has the settings of the federation's model, and there is none before that.

    Args:
        folder: The coordinator's folder.
        schedule: Its options.
        statuses: What each connected site last said.
    """
    current = folders.adopted(folder)
    history = _read_history(folder)
    if current is None or not history:
        return None
    due = what_is_due(schedule, Situation(time.time(), history, statuses, folders.left_behind_by_updates(folder)))
    if due is None:
        return None
    return current.job.replace(is_update=due.is_update, trigger=due.trigger, trigger_sites=due.sites, forget=())


def what_is_due(schedule: Schedule, situation: Situation) -> Due | None:
    """What the first rule that applies calls for. Full trainings come first, since they do an update's work too."""
    if situation.now_s < situation.last.queued_s + _MINUTE_S * schedule.least_gap_min:
        return None
    site_rules = (_for_unknown_models, _for_refused_update, _for_drift, _for_new_verdicts)
    candidates = [_scheduled_training(schedule, situation)]
    if schedule.on_digests:
        candidates += [rule(situation) for rule in site_rules]
    candidates.append(_scheduled_update(schedule, situation))
    return next((due for due in candidates if due), None)


def has_unknown_model(status: SiteStatus, last_training: int) -> bool:
    """Whether a site has seen a model that the coordinator lacks, as after a restore from a backup."""
    return status.reviewed > last_training or status.has_another_model


def _scheduled_training(schedule: Schedule, situation: Situation) -> Due | None:
    if schedule.train_every_h and situation.now_s > situation.last_full.queued_s + _HOUR_S * schedule.train_every_h:
        return Due(Trigger.SCHEDULE, is_update=False)
    return None


def _scheduled_update(schedule: Schedule, situation: Situation) -> Due | None:
    if schedule.update_every_h and situation.now_s > situation.last.queued_s + _HOUR_S * schedule.update_every_h:
        return Due(Trigger.SCHEDULE, is_update=True)
    return None


def _for_unknown_models(situation: Situation) -> Due | None:
    """One training takes a number past theirs. If it failed, another would fail too."""
    last = situation.last
    sites = [site for site, status in situation.statuses.items() if has_unknown_model(status, last.number)]
    if sites and last.job.trigger is not Trigger.UNKNOWN_MODELS:
        return Due(Trigger.UNKNOWN_MODELS, is_update=False, sites=sites)
    return None


def _for_refused_update(situation: Situation) -> Due | None:
    if situation.left_behind and situation.last.job.is_update:
        return Due(Trigger.REFUSED_UPDATE, is_update=False, sites=situation.left_behind)
    return None


def _for_drift(situation: Situation) -> Due | None:
    """Only a full training teaches the anomaly members. One that did not end the drift is not repeated for a day."""
    last_full = situation.last_full
    sites = [site for site, report in situation.health_reports.items() if report.drift]
    is_cooling_down = last_full.job.trigger is Trigger.DRIFT and situation.now_s <= last_full.queued_s + DAY_S
    if sites and not is_cooling_down:
        return Due(Trigger.DRIFT, is_update=False, sites=sites)
    return None


def _for_new_verdicts(situation: Situation) -> Due | None:
    since_s = situation.last.queued_s
    until_s = situation.now_s + _CLOCK_SKEW_S
    sites = [site for site, report in situation.health_reports.items() if since_s < report.marked_s < until_s]
    return Due(Trigger.NEW_VERDICTS, is_update=True, sites=sites) if sites else None


def _read_history(folder: Path) -> list[PastJob]:
    history = []
    for training in folders.trainings(folder):
        with suppress(InputError):  # One damaged job must not end the schedule.
            history.append(PastJob(training.job, training.number, training.job_file.stat().st_mtime))
    return history

"""A federation's state, read from the coordinator's folder, for `fedids status`, `fedids models` and the console."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from fedids.errors import InputError
from fedids.storage.process_lock import is_running
from fedids_certs.authority import read_roster, server_expiry
from fedids_certs.documents import IdentityError
from fedids_certs.invitation import INVITATION_FILE, Invitation
from fedids_certs.roster import JoinRequest, Roster
from fedids_protocol import version
from fedids_protocol.messages import Decision, HealthReport
from fedids_protocol.model_versions import can_open
from fedids_server.service.jobs import folders
from fedids_server.service.jobs.documents import JobReport, Trigger
from fedids_server.service.jobs.schedule import has_unknown_model
from fedids_server.service.notices import database
from fedids_server.service.notices.alert_counts import AlertCounts, HourlyCount, LastStatus
from fedids_server.service.notices.notice_log import Notice, WebhookOutcomes
from fedids_server.service.presence import PRESENCE_FILE, Presence
from fedids_server.service.status_keys import (
    DetectorOverview,
    FederationOverview,
    ModelOverview,
    SiteOverview,
    TrainingOverview,
)

_SHOWN_MODELS = 50
_SHOWN_NOTICES = 20
_Result = TypeVar("_Result")


class Problems(list[str]):
    """What is wrong, a line each."""

    def try_reading(self, read: Callable[[], _Result]) -> _Result | None:
        """The result of `read`, or None and another line. One bad file must not hide what the others say."""
        try:
            return read()
        except (InputError, IdentityError, OSError) as error:
            self.append(str(error))
            return None


@dataclass(frozen=True)
class _Reported:
    """What is shown of digests.sqlite."""

    last_statuses: dict[str, LastStatus] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    webhook: WebhookOutcomes | None = None
    alerts_by_hour: list[HourlyCount] = field(default_factory=list)


def overview(folder: Path, *, needs_health_reports: bool = True) -> FederationOverview:
    """Read the federation's state, whether or not the coordinator is running.

    Args:
        folder: The coordinator's folder.
        needs_health_reports: If true, an unreadable digests.sqlite raises its error. Any other such file is only
            named under `problem`.
    """
    problems = Problems()
    running = is_running(folder)
    invitation = problems.try_reading(lambda: Invitation.read(folder / INVITATION_FILE))
    roster = problems.try_reading(lambda: read_roster(folder, invitation)) if invitation else None
    roster = roster or Roster()
    expiry = problems.try_reading(lambda: server_expiry(folder))
    presence = problems.try_reading(lambda: Presence.read(folder / PRESENCE_FILE)) if running else None
    presence = presence or Presence(sites=[])
    if needs_health_reports:
        reported = _read_reported(folder)
    else:
        reported = problems.try_reading(lambda: _read_reported(folder)) or _Reported()
    if reported.webhook and reported.webhook["failure"]:
        problems.append(f"the webhook failed: {reported.webhook['failure']}")

    latest = folders.latest(folder)
    current = folders.adopted(folder)
    training = _training(latest, problems) if latest else None
    listed_models = models(folder, problems)
    sites = _SiteDescriber(presence, reported.last_statuses, latest, current)
    return FederationOverview(
        role="coordinator",
        running=running,
        problem="; ".join(dict.fromkeys(problems)) or None,
        address=invitation.address if invitation else None,
        fingerprint=invitation.fingerprint if invitation else None,
        protocol=max(presence.coordinator_protocols, default=version.PROTOCOL),
        certificate_expires=_date(expiry) if expiry else None,
        authority_expires=_date(invitation.expires) if invitation else None,
        model_version=current.number if current else None,
        training=training,
        digests_paused=running and folders.under_way(folder) is not None,
        sites=[sites.describe(site) for site in roster.sites],
        revoked=[site.name for site in roster.revoked],
        models=listed_models,
        notices=[notice.model_dump() for notice in reported.notices],
        webhook=reported.webhook,
        alerts_by_hour=reported.alerts_by_hour,
    )


def models(folder: Path, problems: Problems) -> list[ModelOverview]:
    """The federation's models, the latest first. Files that cannot be read are added to `problems`."""
    current = folders.adopted(folder)
    return [
        _model(training, problems, is_current=current is not None and current.number == training.number)
        for training in reversed(folders.trainings(folder)[-_SHOWN_MODELS:])
        if training.results_file.exists()
    ]


class _SiteDescriber:
    def __init__(
        self,
        presence: Presence,
        last_statuses: dict[str, LastStatus],
        latest: folders.TrainingFolder | None,
        current: folders.TrainingFolder | None,
    ) -> None:
        self._presence = presence
        self._last_statuses = last_statuses
        self._last_training = latest.number if latest else 0
        self._model_protocol = current.report.model_protocol if current else 1

    def describe(self, site: JoinRequest) -> SiteOverview:
        is_connected = site.name in self._presence.sites
        shown = SiteOverview(name=site.name, connected=is_connected, fingerprint=site.fingerprint)
        if last := self._last_statuses.get(site.name):
            is_stale = last.is_overdue or not is_connected
            report = last.status.health_report
            shown["heard_s"] = last.heard_s
            shown["model_version"] = last.status.in_use
            shown["detector"] = _detector(report, is_stale=is_stale) if report else None
            shown["stale"] = is_stale
            shown["problem"] = self._status_problem(last)
        if site.name in self._presence.site_protocols:
            shown["protocols"] = self._presence.site_protocols[site.name]
            if problem := self._protocol_problem(frozenset(shown["protocols"])):
                shown["problem"] = problem
        return shown

    def _protocol_problem(self, protocols: version.Protocols) -> str | None:
        coordinator = frozenset(self._presence.coordinator_protocols)
        if protocols.isdisjoint(coordinator):
            return version.upgrade_advice(site=protocols, coordinator=coordinator)
        if not can_open(protocols, self._model_protocol):
            return f"the site must upgrade fedids: the federation's model needs protocol {self._model_protocol}"
        return None

    def _status_problem(self, last: LastStatus) -> str | None:
        status = last.status
        model = last.asked_about
        if not status.can_train:
            return "its data or its policy cannot be used; its own status says why"
        if has_unknown_model(status, self._last_training):
            return "it has seen a model that this coordinator lacks; train to get past it"
        if model and status.decision is Decision.REFUSED:
            return f"it refused model {model}"
        if model and status.decision is None and (status.in_use or 0) < model:
            return f"it has not tried model {model}"
        return None


def _detector(report: HealthReport, *, is_stale: bool) -> DetectorOverview:
    return DetectorOverview(
        running=None if is_stale else report.running,
        stalled=report.stalled,
        has_problem=report.has_problem,
        records=report.records,
        rejected_lines=report.rejected_lines,
        records_a_second=None if is_stale else report.records_a_second,
        drift=report.drift,
        marked_s=report.marked_s,
    )


def _read_reported(folder: Path) -> _Reported:
    if not (folder / database.NAME).exists():
        return _Reported()
    with closing(AlertCounts(folder, read_only=True)) as counts:
        return _Reported(
            last_statuses=counts.last_statuses(),
            notices=counts.notices.latest(_SHOWN_NOTICES),
            webhook=counts.notices.webhook_outcomes(),
            alerts_by_hour=counts.by_hour(),
        )


def _training(training: folders.TrainingFolder, problems: Problems) -> TrainingOverview:
    report = training.report
    job = problems.try_reading(lambda: training.job)
    if report.failure and job and job.trigger is not Trigger.ASKED:  # Nobody was there to see it fail.
        problems.append(f"training {training.number} failed: {report.failure}")
    return TrainingOverview(
        number=training.number,
        state=report.state,
        stage=report.stage,
        trips=report.rounds,
        expected_trips=report.expected_rounds,
        failure=report.failure,
        protocol=report.protocol,
    )


def _model(training: folders.TrainingFolder, problems: Problems, *, is_current: bool) -> ModelOverview:
    job = problems.try_reading(lambda: training.job)
    report = problems.try_reading(lambda: JobReport.read(training.report_file)) or JobReport()
    results = problems.try_reading(training.results)
    held = report.sites_with(Decision.HELD)
    taken = report.sites_with(Decision.TAKEN)
    return ModelOverview(
        version=training.number,
        made_s=round(training.results_file.stat().st_mtime),
        kind="update" if job and training.is_update else "training",
        reason=job.reason if job else "unknown",
        adopted=report.is_adopted and (not held or len(taken) > len(held)),
        waits_at=held if is_current else [],
        refused_by=report.sites_with(Decision.REFUSED),
        classes=len(results.classes) if results else None,
        macro_f1=results.evaluation.fused.macro_f1 if results else None,
        caught=results.evaluation.alerts.caught_rate if results else None,
        false_alarm_rate=results.evaluation.alerts.false_alarm_rate if results else None,
    )


def _date(time: datetime) -> str:
    return f"{time:%Y-%m-%d}"

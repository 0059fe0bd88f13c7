"""The facts about a federation that `fedids status` and the console both show."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from fedids.errors import InputError
from fedids.storage.process_lock import is_running
from fedids_certs.authority import read_roster, server_expiry
from fedids_certs.documents import IdentityError
from fedids_certs.invitation import Invitation
from fedids_protocol.messages import Decision
from fedids_server.service.jobs import folders
from fedids_server.service.jobs.schedule import has_unknown_model
from fedids_server.service.notices import alert_counts

_SHOWN_MODELS, _SHOWN_NOTICES = 50, 20
_Fact = TypeVar("_Fact")


class Problems(list[str]):
    def unless_unreadable(self, read: Callable[[], _Fact]) -> _Fact | None:
        """One bad file costs only its own facts."""
        try:
            return read()
        except (InputError, IdentityError, OSError) as error:
            self.append(str(error))
            return None


def overview(folder: Path, *, needs_health_reports: bool = True) -> dict[str, Any]:
    """Files that cannot be read are named under `problem`, but for digests.sqlite if it is needed."""
    problems, running = Problems(), is_running(folder)
    read = problems.unless_unreadable
    invitation = read(lambda: Invitation.read(folder / "invitation.json"))
    roster = read(lambda: read_roster(folder, invitation)) if invitation else None
    expiry = read(lambda: server_expiry(folder))
    presence = read(lambda: folders.Presence.read(folder / "presence.json")) if running else None
    health_reports = (_health_reports(folder) if needs_health_reports else read(lambda: _health_reports(folder))) or {}
    latest, current = folders.latest(folder), folders.adopted(folder)
    sites = [
        {"name": site.name, "connected": bool(presence and site.name in presence.sites)}
        | {"fingerprint": site.fingerprint}
        | health_reports.get("sites", {}).get(site.name, {})
        for site in (roster.sites if roster else ())
    ]
    webhook = health_reports.get("webhook")
    if webhook and webhook["failure"]:
        problems.append(f"the webhook failed: {webhook['failure']}")
    training = _training(latest, problems) if latest else None
    listed = models(folder, problems)
    return {
        "role": "coordinator",
        "running": running,
        "problem": "; ".join(dict.fromkeys(problems)) or None,
        "address": invitation and invitation.address,
        "fingerprint": invitation and invitation.fingerprint,
        "certificate_expires": expiry and f"{expiry:%Y-%m-%d}",
        "authority_expires": invitation and f"{invitation.expires:%Y-%m-%d}",
        "model_version": current and current.number,
        "training": training,
        "digests_paused": bool(running and latest and not latest.report.is_over),
        "sites": [_site(site, latest.number if latest else 0) for site in sites],
        "revoked": [site.name for site in roster.revoked] if roster else [],
        "models": listed,
        "notices": health_reports.get("notices", []),
        "webhook": webhook,
        "alerts_by_hour": health_reports.get("alerts_by_hour", []),
    }


def _health_reports(folder: Path) -> dict[str, Any]:
    if not (folder / alert_counts.NAME).exists():
        return {}
    with closing(alert_counts.AlertCounts(folder, read_only=True)) as counts:
        return {
            "sites": counts.sites(),
            "notices": counts.notices(_SHOWN_NOTICES),
            "webhook": counts.postings(),
            "alerts_by_hour": counts.by_hour(),
        }


def _training(training: folders.TrainingFolder, problems: Problems) -> dict[str, Any]:
    report, job = training.report, problems.unless_unreadable(lambda: training.job)
    if report.failure and job and job.reason != folders.ASKED:  # Nobody was there to see it fail.
        problems.append(f"training {training.number} failed: {report.failure}")
    shown = {"state", "stage", "rounds", "expected_rounds", "failure"}
    return {"number": training.number} | report.model_dump(include=shown)


def _site(facts: dict[str, Any], last_training: int) -> dict[str, Any]:
    if "standing" not in facts:
        return facts
    site_status, is_stale = facts.pop("standing"), facts["stale"] or not facts["connected"]
    if is_stale and facts["detector"]:  # Nobody knows how it is doing now.
        facts["detector"] |= {"running": None, "records_a_second": None}
    return facts | {"stale": is_stale, "problem": _site_problem(site_status, last_training)}


def _site_problem(site_status: dict[str, Any], last_training: int) -> str | None:
    model = site_status.get("asked_about")
    if not site_status.get("can_train", True):
        return "its data or its policy cannot be used; its own status says why"
    if has_unknown_model(site_status, last_training):
        return "it has seen a model that this coordinator lacks; train to get past it"
    if model and site_status["verdict"] == "refused":
        return f"it refused model {model}"
    if model and site_status["verdict"] is None and (site_status["in_use"] or 0) < model:
        return f"it has not tried model {model}"
    return None


def models(folder: Path, problems: Problems) -> list[dict[str, Any]]:
    """The latest first. Figures are totals over the sites' validation rows."""
    current = folders.adopted(folder)
    return [
        _model(training, problems, is_current=current is not None and current.number == training.number)
        for training in reversed(folders.trainings(folder)[-_SHOWN_MODELS:])
        if (training.path / "metrics.json").exists()
    ]


def _model(training: folders.TrainingFolder, problems: Problems, *, is_current: bool) -> dict[str, Any]:
    report, job = training.report, problems.unless_unreadable(lambda: training.job)
    problems.unless_unreadable(partial(folders.JobReport.read, training.path / "progress.json"))
    held, taken = report.sites_with(Decision.HELD), report.sites_with(Decision.TAKEN)
    facts = {
        "version": training.number,
        "made_s": round((training.path / "metrics.json").stat().st_mtime),
        "kind": "update" if job and training.is_update else "training",
        "reason": job.reason if job else "unknown",
        "adopted": report.is_adopted and (not held or len(taken) > len(held)),
        "waits_at": held if is_current else [],
        "refused_by": report.sites_with(Decision.REFUSED),
    }
    if not (results := problems.unless_unreadable(training.results)):
        return facts | dict.fromkeys(("classes", "macro_f1", "caught", "false_alarm_rate"))
    alerts = results.evaluation.alerts
    return facts | {
        "classes": len(results.classes),
        "macro_f1": results.evaluation.fused.macro_f1,
        "caught": None if alerts.miss_rate is None else 1 - alerts.miss_rate,
        "false_alarm_rate": alerts.false_alarm_rate,
    }

"""The facts about a federation that `fedids status` and the console both show."""

from pathlib import Path
from typing import Any

from fedids.results import Results
from fedids.running import is_running
from fedids_certs.authority import Authority
from fedids_server.service import alert_counts, orders

_SHOWN_MODELS = 50


def overview(folder: Path) -> dict[str, Any]:
    authority, running, training = Authority(folder), is_running(folder), orders.latest(folder)
    presence, roster, current = (
        orders.Presence.read(folder / "presence.json"),
        authority.roster(),
        orders.adopted(folder),
    )
    present = presence.sites if presence and running else []
    counts = alert_counts.AlertCounts(folder) if (folder / alert_counts.NAME).exists() else None
    heard = counts.sites() if counts else {}
    shown = {"state", "stage", "trips", "expected_trips", "failure"}
    return {
        "role": "coordinator",
        "running": running,
        "address": authority.invitation.address,
        "fingerprint": authority.invitation.fingerprint,
        "certificate_expires": f"{authority.server_expires:%Y-%m-%d}",
        "authority_expires": f"{authority.invitation.expires:%Y-%m-%d}",
        "model_version": current and current.number,
        "training": training and {"number": training.number} | training.report.model_dump(include=shown),
        "sites": [
            {"name": site.name, "connected": site.name in present, "fingerprint": site.fingerprint}
            | heard.get(site.name, {})
            for site in roster.sites
        ],
        "revoked": [site.name for site in roster.revoked],
        "models": models(folder),
        "notices": counts.notices()[:20] if counts else [],
        "alerts_by_hour": counts.by_hour() if counts else [],
    }


def models(folder: Path) -> list[dict[str, Any]]:
    """The latest first. Figures are totals over the sites' validation rows."""
    listed = []
    for training in reversed(orders.trainings(folder)[-_SHOWN_MODELS:]):
        if not (training.path / "metrics.json").exists() or not (order := training.order):
            continue
        results = Results.model_validate_json((training.path / "metrics.json").read_bytes())
        alerts = results.evaluation.alerts
        listed.append(
            {
                "version": training.number,
                "made_s": round((training.path / "metrics.json").stat().st_mtime),
                "kind": "update" if order.is_update else "training",
                "reason": order.reason,
                "adopted": training.report.is_adopted,
                "classes": len(results.classes),
                "macro_f1": results.evaluation.fused.macro_f1,
                "caught": None if alerts.miss_rate is None else 1 - alerts.miss_rate,
                "false_alarm_rate": alerts.false_alarm_rate,
            }
        )
    return listed

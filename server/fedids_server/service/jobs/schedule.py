"""When the coordinator orders a training that nobody asked for."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedids.errors import InputError
from fedids.parsing.times import DAY_S
from fedids_server.service.jobs import folders

_HOUR_S = 3600


@dataclass(frozen=True)
class Schedule:
    call_every_s: float = 30
    update_every_h: float | None = None
    train_every_h: float | None = None
    least_gap_min: float = 15  # Between a training and the next one that nobody asked for.
    on_digests: bool = True
    webhook: str | None = None


@dataclass(frozen=True)
class _Past:
    job: folders.TrainingJob
    number: int
    queued_s: float


def due_job(folder: Path, schedule: Schedule, heard: Mapping[str, dict[str, Any]]) -> folders.TrainingJob | None:
    """`heard` is what the connected sites last said. The order has the settings of the current model."""
    current, history = folders.adopted(folder), _history(folder)
    if not current or not history or time.time() < history[-1].queued_s + 60 * schedule.least_gap_min:
        return None
    for is_update, reason in _reasons(folder, schedule, heard if schedule.on_digests else {}, history):
        return current.job.model_copy(update={"is_update": is_update, "reason": reason, "forget": ()})
    return None


def _reasons(
    folder: Path, schedule: Schedule, heard: Mapping[str, dict[str, Any]], history: list[_Past]
) -> Iterator[tuple[bool, str]]:
    """Whether an update will do, and why it is due."""
    now, last = time.time(), history[-1]
    last_full = next((past for past in reversed(history) if not past.job.is_update), history[0])
    health = {site: facts["detector"] for site, facts in heard.items() if facts["detector"]}
    if schedule.train_every_h and now > last_full.queued_s + _HOUR_S * schedule.train_every_h:
        yield False, "the schedule"

    ahead = [site for site, facts in heard.items() if has_unknown_model(facts["standing"], last.number)]
    if ahead and not last.job.reason.startswith("unknown models"):
        yield False, f"unknown models at {', '.join(ahead)}"
    if schedule.on_digests and (behind := folders.left_behind_by_updates(folder)) and last.job.is_update:
        yield False, f"{', '.join(behind)} refused an update"

    # Only a full training teaches the anomaly members. One that did not end the drift is not repeated for a day.
    drifting = [site for site, detector in health.items() if detector["drift"]]
    if drifting and (now > last_full.queued_s + DAY_S or not last_full.job.reason.startswith("drift")):
        yield False, f"drift at {', '.join(drifting)}"
    if marking := [site for site, detector in health.items() if last.queued_s < detector["marked_s"] < now + 60]:
        yield True, f"new verdicts at {', '.join(marking)}"
    if schedule.update_every_h and now > last.queued_s + _HOUR_S * schedule.update_every_h:
        yield True, "the schedule"


def has_unknown_model(site_status: Mapping[str, Any], last_training: int) -> bool:
    """As after the coordinator was restored from a backup."""
    return bool(site_status.get("judged", 0) > last_training or site_status.get("has_another_model"))


def _history(folder: Path) -> list[_Past]:
    history = []
    for training in folders.trainings(folder):
        with suppress(InputError):  # One damaged order must not end the schedule.
            history.append(_Past(training.job, training.number, (training.path / "order.json").stat().st_mtime))
    return history

"""The two documents of a training job: what was asked for, and how it is going."""

import re
from enum import StrEnum
from typing import Annotated, Any

from pydantic import Field

from fedids.storage.versioned_json import Stored, with_new_defaults
from fedids_protocol.messages import Decision
from fedids_protocol.settings import Settings


class Trigger(StrEnum):
    """Why a job was queued."""

    ASKED = "asked"  # By `fedids train`.
    SCHEDULE = "schedule"
    UNKNOWN_MODELS = "unknown models"
    REFUSED_UPDATE = "refused update"
    DRIFT = "drift"
    NEW_VERDICTS = "new verdicts"


class JobState(StrEnum):
    """How far a job has come."""

    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    BAD_INPUT = "bad input"  # It failed because of the settings or the sites' data.


_REASONS = {
    Trigger.ASKED: "asked",
    Trigger.SCHEDULE: "the schedule",
    Trigger.UNKNOWN_MODELS: "unknown models at {sites}",
    Trigger.REFUSED_UPDATE: "{sites} refused an update",
    Trigger.DRIFT: "drift at {sites}",
    Trigger.NEW_VERDICTS: "new verdicts at {sites}",
}

# The phrases that format versions 1 and 2 stored. They stay as they are, however `_REASONS` is reworded.
_STORED_REASONS = {
    "the schedule()": "schedule",
    "unknown models at (.*)": "unknown models",
    "(.*) refused an update": "refused update",
    "drift at (.*)": "drift",
    "new verdicts at (.*)": "new verdicts",
}


def _with_trigger(fields: dict[str, Any]) -> dict[str, Any]:
    """Up to version 2, a job had a phrase under `reason`."""
    others = {key: value for key, value in fields.items() if key != "reason"}
    for pattern, trigger in _STORED_REASONS.items():
        if match := re.fullmatch(pattern, fields.get("reason", "")):
            return others | {"trigger": trigger, "trigger_sites": _split_sites(match[1])}
    return others


class TrainingJob(Stored):
    """order.json: a training that is to be run.

    Attributes:
        is_update: Whether to adapt the current model, and not to train afresh.
        forget: The classes that the new model may lack.
        trigger_sites: The sites whose status triggered it, if any did.
        patience_s: How long to wait for a site that is silent.
        deadline_s: How long to wait for one reply from a site that is alive.
    """

    migrations = (with_new_defaults, _with_trigger)  # Version 2 added `forget`.

    settings: Settings = Settings()
    is_update: bool = False
    forget: tuple[str, ...] = ()
    trigger: Trigger = Trigger.ASKED
    trigger_sites: tuple[str, ...] = ()
    patience_s: float = Field(60, gt=0)
    deadline_s: float = Field(1800, gt=0)

    @property
    def reason(self) -> str:
        """The trigger in words, for people."""
        return _REASONS[self.trigger].format(sites=", ".join(self.trigger_sites))

    def asks_the_same(self, other: "TrainingJob") -> bool:
        """Whether the two differ only in why they were queued."""
        return self.replace(trigger=other.trigger, trigger_sites=other.trigger_sites) == other


def _with_decisions(fields: dict[str, Any]) -> dict[str, Any]:
    """Version 1 called a training failed if any site refused its model, and named those in the failure."""
    if not (fields.get("is_adopted") and fields.get("failure")):
        return fields
    refusing, _, _ = fields["failure"].rpartition(" did not take model ")
    decisions = dict.fromkeys(_split_sites(refusing), "refused")
    return fields | {"state": "done", "stage": "done", "failure": None, "verdicts": decisions}


class JobReport(Stored):
    """progress.json: the coordinator writes it as a job goes on, and `fedids train` follows it.

    Attributes:
        lines: What the user is told, in order.
        is_update: The kind of training, once it is under way. It need not be the kind that was asked for.
        protocol: The number that the training speaks, once its cohort is formed.
        model_sha256: The hash of its model's manifest.
        model_protocol: The lowest protocol number whose sites can open its model.
        decisions: By site, as last heard.
        is_adopted: Whether its model became the federation's, because most sites took it or hold it.
    """

    migrations = (_with_decisions,)

    state: JobState = JobState.WAITING
    stage: str = "waiting for the coordinator"
    rounds: Annotated[int, Field(alias="trips")] = 0
    expected_rounds: Annotated[int, Field(alias="expected_trips")] = 0
    lines: tuple[str, ...] = ()
    failure: str | None = None
    is_update: bool | None = None
    protocol: int | None = None
    model_sha256: Annotated[str, Field(alias="model_digest")] = ""
    model_protocol: int = 1
    decisions: Annotated[dict[str, Decision], Field(alias="verdicts")] = Field(default_factory=dict)
    is_adopted: bool = False

    @property
    def is_over(self) -> bool:
        return self.state not in (JobState.WAITING, JobState.RUNNING)

    def sites_with(self, decision: Decision) -> list[str]:
        """The sites that made this decision on the model, sorted."""
        return sorted(site for site, made in self.decisions.items() if made is decision)


def _split_sites(names: str) -> list[str]:
    return [name for name in names.split(", ") if name]

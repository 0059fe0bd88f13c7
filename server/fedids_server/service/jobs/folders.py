"""How `fedids train` and `fedids status` talk to the coordinator: through files in its folder, and no socket."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from filelock import FileLock
from pydantic import Field

from fedids.errors import InputError, error_context
from fedids.evaluation.results import Results
from fedids.storage.process_lock import is_running
from fedids.storage.versioned_json import Stored, with_new_defaults
from fedids_protocol import messages
from fedids_protocol.clock import SYSTEM_CLOCK, Clock
from fedids_protocol.errors import ProtocolError
from fedids_protocol.messages import Decision, Offer
from fedids_protocol.settings import Settings

ASKED = "asked"
_COORDINATOR_WAIT_S = 30
_Document = TypeVar("_Document", bound=Stored)


class Presence(Stored):
    sites: list[str]


class TrainingJob(Stored):
    migrations = (with_new_defaults,)  # 2: `forget`.

    settings: Settings = Settings()
    is_update: bool = False
    forget: tuple[str, ...] = ()  # Classes that the new model may lack.
    reason: str = ASKED
    patience_s: float = Field(60, gt=0)  # For a site that is silent.
    deadline_s: float = Field(1800, gt=0)  # For one trip's answer from a site that is alive.


def _with_decisions(fields: dict[str, Any]) -> dict[str, Any]:
    """Version 1 called a training failed if any site refused its model, and named those in the failure."""
    if not (fields.get("is_adopted") and fields.get("failure")):
        return fields
    refusing, _, _ = fields["failure"].rpartition(" did not take model ")
    decisions = dict.fromkeys(filter(None, refusing.split(", ")), "refused")
    return fields | {"state": "done", "stage": "done", "failure": None, "verdicts": decisions}


class JobReport(Stored):
    migrations = (_with_decisions,)

    state: Literal["waiting", "running", "done", "failed", "bad input"] = "waiting"
    stage: str = "waiting for the coordinator"
    rounds: Annotated[int, Field(alias="trips")] = 0
    expected_rounds: Annotated[int, Field(alias="expected_trips")] = 0
    lines: tuple[str, ...] = ()
    failure: str | None = None
    is_update: bool | None = None  # Once it is under way. It need not be what was ordered.
    model_sha256: Annotated[str, Field(alias="model_digest")] = ""
    decisions: Annotated[dict[str, Decision], Field(alias="verdicts")] = Field(
        default_factory=dict
    )  # By site, as last heard.
    is_adopted: bool = False  # Most sites took its model or hold it, and it is then the federation's.

    @property
    def is_over(self) -> bool:
        return self.state not in ("waiting", "running")

    def sites_with(self, decision: Decision) -> list[str]:
        return sorted(site for site, its in self.decisions.items() if its == decision)


class TrainingFolder:
    """trainings/N holds the order, the report, the checkpoint and the results of the model with version N."""

    def __init__(self, federation: Path, number: int) -> None:
        self.number, self.path = number, federation / "trainings" / str(number)
        self.offer_file = self.path / "offer.msgpack"

    @property
    def job(self) -> TrainingJob:
        return self._stored(TrainingJob, "order.json")

    @property
    def report(self) -> JobReport:
        """A training whose report cannot be read counts as failed, so that later ones can go on."""
        try:
            return JobReport.read(self.path / "progress.json") or JobReport()
        except InputError as error:
            return JobReport(state="failed", stage="unknown", failure=str(error))

    @property
    def is_update(self) -> bool:
        was_update = self.report.is_update
        return self.job.is_update if was_update is None else was_update

    def record_decision(self, site: str, decision: Decision) -> None:
        """One that is given after the training, as when a site comes back or a person approves the model."""
        report = self.report
        if report.decisions.get(site) != decision:
            report.model_copy(update={"decisions": report.decisions | {site: decision}}).write(
                self.path / "progress.json"
            )

    def results(self) -> Results:
        return self._stored(Results, "metrics.json")

    def offer(self) -> Offer:
        with error_context(self.offer_file):
            try:
                return Offer.model_validate(messages.decode(self.offer_file.read_bytes()))
            except (ProtocolError, ValueError) as error:
                raise InputError("it is damaged") from error

    def _stored(self, kind: type[_Document], name: str) -> _Document:
        if document := kind.read(self.path / name):
            return document
        raise InputError(f"{self.path / name}: no such file")


def trainings(federation: Path) -> list[TrainingFolder]:
    names = [file.parent.name for file in federation.glob("trainings/*/order.json")]
    return [TrainingFolder(federation, number) for number in sorted(int(name) for name in names if name.isdigit())]


def latest(federation: Path) -> TrainingFolder | None:
    return next(reversed(trainings(federation)), None)


def under_way(federation: Path) -> TrainingFolder | None:
    last = latest(federation)
    return last if last and not last.report.is_over else None


def adopted(federation: Path) -> TrainingFolder | None:
    """The training that made the federation's current model."""
    return next((training for training in reversed(trainings(federation)) if training.report.is_adopted), None)


def left_behind_by_updates(federation: Path) -> list[str]:
    """The sites that refused the current model, if it is an update. They would refuse whatever builds on it.

    A site that refused the last full training too is not listed, since another would not help it.
    """
    current = adopted(federation)
    refusing = current.report.sites_with(Decision.REFUSED) if current else []
    for training in reversed(trainings(federation)) if refusing else ():
        report = training.report
        if report.decisions and not training.is_update:
            return [site for site in refusing if report.decisions.get(site) != "refused"]
    return refusing


def place(federation: Path, job: TrainingJob, clock: Clock = SYSTEM_CLOCK) -> TrainingFolder:
    """Order a training, or join the same one if it is under way."""
    _await_coordinator(federation, "is not running; start it with fedids coordinator", clock)
    return enter(federation, job)


def enter(federation: Path, job: TrainingJob) -> TrainingFolder:
    with FileLock(federation / "order.lock"):
        last = latest(federation)
        if last and not last.report.is_over:
            if last.job != job.model_copy(update={"reason": last.job.reason}):
                raise InputError(f"{federation}: training {last.number} is under way with other settings")
            return last
        training = TrainingFolder(federation, last.number + 1 if last else 1)
        job.write(training.path / "order.json")
        return training


def renumber(federation: Path, training: TrainingFolder, number: int) -> None:
    with FileLock(federation / "order.lock"):
        training.path.rename(TrainingFolder(federation, number).path)


def follow(
    federation: Path, training: TrainingFolder, clock: Clock = SYSTEM_CLOCK
) -> Iterator[tuple[TrainingFolder, JobReport]]:
    """Its reports until it is over, also if it takes another number."""
    while not (report := training.report).is_over:
        yield training, report
        clock.sleep(0.1)
        _await_coordinator(federation, "has stopped; it resumes this training when it is started again", clock)
        if not training.path.exists():
            training = next((each for each in trainings(federation) if each.number > training.number), training)
    yield training, report


def _await_coordinator(federation: Path, complaint: str, clock: Clock) -> None:
    until = clock.monotonic() + _COORDINATOR_WAIT_S
    while not is_running(federation):
        if clock.monotonic() > until:
            raise ProtocolError(f"the coordinator of {federation} {complaint}")
        clock.sleep(0.2)

"""The folders trainings/N. `fedids train` and `fedids status` reach the coordinator through them, and by no socket."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from filelock import FileLock
from pydantic import ValidationError

from fedids.errors import InputError, error_context
from fedids.evaluation.results import Results
from fedids.storage.process_lock import is_running
from fedids.storage.versioned_json import Stored
from fedids_protocol import messages
from fedids_protocol.clock import SYSTEM_CLOCK, Clock
from fedids_protocol.errors import ProtocolError
from fedids_protocol.messages import Decision, Offer
from fedids_server.service.jobs.documents import JobReport, JobState, TrainingJob

_JOB_FILE = "order.json"
_COORDINATOR_WAIT_S = 30
_COORDINATOR_POLL_S = 0.2
_REPORT_POLL_S = 0.1
_Document = TypeVar("_Document", bound=Stored)


class TrainingFolder:
    """trainings/N: the job that makes model N, its report and checkpoint, and its results."""

    def __init__(self, federation: Path, number: int) -> None:
        self.number = number
        self.path = federation / "trainings" / str(number)
        self.job_file = self.path / _JOB_FILE
        self.report_file = self.path / "progress.json"
        self.checkpoint_file = self.path / "checkpoint.json"
        self.model_file = self.path / "model.fedids"
        self.results_file = self.path / "metrics.json"
        self.classes_file = self.path / "classes.json"
        self.incremental_state_file = self.path / "memory.json"
        self.offer_file = self.path / "offer.msgpack"

    @property
    def job(self) -> TrainingJob:
        return _read_required(TrainingJob, self.job_file)

    @property
    def report(self) -> JobReport:
        """A training whose report cannot be read counts as failed, so that later ones can go on."""
        try:
            return JobReport.read(self.report_file) or JobReport()
        except InputError as error:
            return JobReport(state=JobState.FAILED, stage="unknown", failure=str(error))

    @property
    def is_update(self) -> bool:
        """As it was run, or as it was asked for if it has not begun."""
        was_update = self.report.is_update
        return self.job.is_update if was_update is None else was_update

    def save_report(self, report: JobReport) -> None:
        """Replace progress.json."""
        report.write(self.report_file)

    def record_decision(self, site: str, decision: Decision) -> None:
        """Record a decision that comes after the training, as when a site is back or a person approves the model."""
        report = self.report
        if report.decisions.get(site) != decision:
            self.save_report(report.replace(decisions=report.decisions | {site: decision}))

    def results(self) -> Results:
        """The federation's figures for the model."""
        return _read_required(Results, self.results_file)

    def offer(self) -> Offer:
        """The request that offers the model to a site. It opens whatever protocol it was written in."""
        with error_context(self.offer_file):
            try:
                return Offer.model_validate(messages.decode(self.offer_file.read_bytes()))
            except (ProtocolError, ValidationError) as error:
                raise InputError("it is damaged") from error


class JobProgress(NamedTuple):
    """A job's report at one moment, and the folder that the job then has."""

    training: TrainingFolder
    report: JobReport


def trainings(federation: Path) -> list[TrainingFolder]:
    """All of them, the oldest first."""
    names = [file.parent.name for file in federation.glob(f"trainings/*/{_JOB_FILE}")]
    numbers = sorted(int(name) for name in names if name.isdigit())
    return [TrainingFolder(federation, number) for number in numbers]


def latest(federation: Path) -> TrainingFolder | None:
    """The last training that was queued, whatever became of it."""
    return next(reversed(trainings(federation)), None)


def under_way(federation: Path) -> TrainingFolder | None:
    """The training that is waiting or running. There is at most one."""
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
    if not refusing:
        return []
    for training in reversed(trainings(federation)):
        decisions = training.report.decisions
        if decisions and not training.is_update:
            return [site for site in refusing if decisions.get(site) is not Decision.REFUSED]
    return refusing


def submit(federation: Path, job: TrainingJob, clock: Clock = SYSTEM_CLOCK) -> TrainingFolder:
    """As `enqueue`, but from another process than the coordinator's.

    Raises:
        ProtocolError: The coordinator is not running, and does not start soon.
    """
    if not _await_coordinator(federation, clock):
        raise ProtocolError(f"the coordinator of {federation} is not running; start it with fedids coordinator")
    return enqueue(federation, job)


def enqueue(federation: Path, job: TrainingJob) -> TrainingFolder:
    """Queue a job, or join the same one if it is under way.

    Raises:
        InputError: Another job is under way.
    """
    with _queue_lock(federation):
        last = latest(federation)
        if last and not last.report.is_over:
            if not job.asks_the_same(last.job):
                raise InputError(f"{federation}: training {last.number} is under way with other settings")
            return last
        training = TrainingFolder(federation, last.number + 1 if last else 1)
        job.write(training.job_file)
        return training


def renumber(federation: Path, training: TrainingFolder, number: int) -> None:
    """Move a job to the folder with this number."""
    with _queue_lock(federation):
        training.path.rename(TrainingFolder(federation, number).path)


def follow(federation: Path, training: TrainingFolder, clock: Clock = SYSTEM_CLOCK) -> Iterator[JobProgress]:
    """Yield a job's progress until it is over, also if it is renumbered.

    Raises:
        ProtocolError: The coordinator has stopped, and does not start again soon.
    """
    while True:
        report = training.report
        yield JobProgress(training, report)
        if report.is_over:
            return
        clock.sleep(_REPORT_POLL_S)
        if not _await_coordinator(federation, clock):
            raise ProtocolError(
                f"the coordinator of {federation} has stopped; it resumes this training when it is started again"
            )
        if not training.path.exists():
            training = next((later for later in trainings(federation) if later.number > training.number), training)


def _await_coordinator(federation: Path, clock: Clock) -> bool:
    until_s = clock.monotonic() + _COORDINATOR_WAIT_S
    while not is_running(federation):
        if clock.monotonic() > until_s:
            return False
        clock.sleep(_COORDINATOR_POLL_S)
    return True


def _queue_lock(federation: Path) -> FileLock:
    return FileLock(federation / "order.lock")


def _read_required(kind: type[_Document], path: Path) -> _Document:
    if document := kind.read(path):
        return document
    raise InputError(f"{path}: no such file")

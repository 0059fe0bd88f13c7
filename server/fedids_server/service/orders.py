"""How `fedids train` and `fedids status` talk to the coordinator: through files in its folder, and no socket."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import Field

from fedids.errors import InputError
from fedids.running import is_running
from fedids.stored import Stored
from fedids_protocol.errors import ProtocolError
from fedids_protocol.settings import Settings

_COORDINATOR_WAIT_S = 30


class Presence(Stored):
    sites: list[str]


class Order(Stored):
    settings: Settings = Settings()
    is_update: bool = False
    reason: str = "asked"
    patience_s: float = Field(60, gt=0)  # For a site that is silent.
    deadline_s: float = Field(1800, gt=0)  # For one trip's answer from a site that is alive.


class Report(Stored):
    state: Literal["waiting", "running", "done", "failed", "bad input"] = "waiting"
    stage: str = "waiting for the coordinator"
    trips: int = 0
    expected_trips: int = 0
    lines: tuple[str, ...] = ()
    failure: str | None = None
    is_adopted: bool = False  # Most sites took its model, which is then the federation's.

    @property
    def is_over(self) -> bool:
        return self.state not in ("waiting", "running")


class TrainingFolder:
    """trainings/N holds the order, the report, the checkpoint and the results of the model with version N."""

    def __init__(self, federation: Path, number: int) -> None:
        self.number, self.path = number, federation / "trainings" / str(number)

    @property
    def order(self) -> Order | None:
        return Order.read(self.path / "order.json")

    @property
    def report(self) -> Report:
        return Report.read(self.path / "progress.json") or Report()


def trainings(federation: Path) -> list[TrainingFolder]:
    names = [file.parent.name for file in federation.glob("trainings/*/order.json")]
    return [TrainingFolder(federation, number) for number in sorted(int(name) for name in names if name.isdigit())]


def latest(federation: Path) -> TrainingFolder | None:
    return next(reversed(trainings(federation)), None)


def adopted(federation: Path) -> TrainingFolder | None:
    """The training that made the federation's current model."""
    return next((training for training in reversed(trainings(federation)) if training.report.is_adopted), None)


def place(federation: Path, order: Order) -> TrainingFolder:
    """Order a training, or join the same one if it is under way."""
    _await_coordinator(federation, "is not running; start it with fedids coordinator")
    return enter(federation, order)


def enter(federation: Path, order: Order) -> TrainingFolder:
    with FileLock(federation / "order.lock"):
        last = latest(federation)
        if last and not last.report.is_over:
            if last.order != order.model_copy(update={"reason": (last.order or order).reason}):
                raise InputError(f"{federation}: training {last.number} is under way with other settings")
            return last
        training = TrainingFolder(federation, last.number + 1 if last else 1)
        order.write(training.path / "order.json")
        return training


def follow(federation: Path, training: TrainingFolder) -> Iterator[Report]:
    while not (report := training.report).is_over:
        yield report
        time.sleep(0.1)
        _await_coordinator(federation, "has stopped; it resumes this training when it is started again")
    yield report


def _await_coordinator(federation: Path, complaint: str) -> None:
    until = time.monotonic() + _COORDINATOR_WAIT_S
    while not is_running(federation):
        if time.monotonic() > until:
            raise ProtocolError(f"the coordinator of {federation} {complaint}")
        time.sleep(0.2)

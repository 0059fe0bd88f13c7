"""A whole training, stage after stage, and what it does when a site is lost."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fedids import model_file
from fedids.base import Array
from fedids.errors import InputError, listed
from fedids.fusion import Alarm
from fedids.model import Model
from fedids.results import Evaluation
from fedids_protocol.errors import ProtocolError
from fedids_protocol.questions import Question
from fedids_protocol.questions.judging import Evaluate, TryModel, evaluation
from fedids_protocol.questions.learning import Begin, Part
from fedids_protocol.settings import Settings
from fedids_server.checkpoint import Checkpoint
from fedids_server.driver import Driver, InterruptedTripError
from fedids_server.stage import Stage, ask, drive, together
from fedids_server.stages import fusion, members
from fedids_server.stages.survey import Surveyed, survey
from fedids_server.stages.threshold import set_alarm

_SURVEY_TRIPS, _JUDGING_TRIPS = 8, 10
_MOST_RESTARTS = 20

# Hears the stage's name, the round trips so far, and how many there will be.
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Listener:
    progress: Progress = lambda stage, trips, expected: None
    tell: Callable[[str], None] = lambda line: None
    save: Callable[[Checkpoint], None] = lambda checkpoint: None


@dataclass(frozen=True)
class Outcome:
    model: Model
    packed: bytes
    surveyed: Surveyed
    begin: Begin
    evaluation: Evaluation
    unsure_share: float
    benign_validation_rows: int


class Training:
    def __init__(self, driver: Driver, checkpoint: Checkpoint, settings: Settings, listener: Listener) -> None:
        self._driver, self._at, self._settings, self._listener = driver, checkpoint, settings, listener
        self._stage, self._expected_trips, self._restarts = "", 0, 0

    def run(self) -> Outcome:
        if self._at.surveyed is None:
            self._enter("survey", _SURVEY_TRIPS + members.trips(self._settings))
            self._at.surveyed = drive(survey(), self._patient_trip)
            _check_trainable(self._at.surveyed)
            self._listener.save(self._at)
        while True:
            try:
                return drive(self._learn_and_judge(self._at.surveyed), self._trip)
            except InterruptedTripError as interruption:
                self._start_attempt(interruption)

    def _learn_and_judge(self, surveyed: Surveyed) -> Stage[Outcome]:
        at, plan = self._at, surveyed.plan
        settings = self._settings.model_copy(update={"seed": (self._settings.seed + len(at.dropped)) % 2**32})
        self._enter(*(("fusion", 1) if at.members else ("encoders and heads", 1 + members.trips(settings))))
        begin = Begin(plan=plan, settings=settings, with_counts=at.part_rows is None)
        counts = yield from ask(begin)
        part_rows = np.array(at.part_rows) if at.part_rows else counts[0]
        at.part_rows = part_rows.tolist()

        if at.members is None:
            ensemble, at.losses = yield from members.learn_members(plan, at.cohort, settings)
            vote = fusion.equal_vote(len(ensemble.classifiers), len(plan.classes))
            alarm = Alarm(budget=0.5, log_odds=0, anomaly=0)
            at.members = model_file.to_bytes(Model(surveyed.view, plan.classes, plan.space, ensemble, vote, alarm))
            self._listener.save(at)

        self._enter("fusion", 0)
        model = model_file.from_bytes(at.members)
        _, (learned, unsure_share) = yield from together(
            ask(TryModel(model=at.members)), fusion.learn_fusion(len(model.ensemble.classifiers), plan, settings)
        )
        self._stage = "threshold"
        model = replace(model, fusion=learned, alarm=(yield from set_alarm(learned, settings.alarm_budget)))
        self._stage = "evaluation"
        part = Part.TEST if part_rows[Part.TEST].any() else Part.VALIDATION
        figures = evaluation((yield from ask(Evaluate(fusion=learned, alarm=model.alarm, part=part))), model, part)
        benign_rows = int(part_rows[Part.VALIDATION, 0])
        return Outcome(model, model_file.to_bytes(model), surveyed, begin, figures, unsure_share, benign_rows)

    def _enter(self, stage: str, trips_before_judging: int) -> None:
        self._stage, self._expected_trips = stage, self._at.trips + trips_before_judging + _JUDGING_TRIPS

    def _trip(self, questions: list[Question]) -> list[list[Array]]:
        self._listener.progress(self._stage, self._at.trips, self._expected_trips)
        return self._driver.trip(questions)

    def _patient_trip(self, questions: list[Question]) -> list[list[Array]]:
        """The survey goes on from where it is, so that no total is asked for a second time."""
        while True:
            try:
                return self._trip(questions)
            except InterruptedTripError as interruption:
                self._start_attempt(interruption)

    def _start_attempt(self, interruption: InterruptedTripError) -> None:
        self._listener.tell(str(interruption))
        self._at.start_attempt(interruption.gone)
        self._restarts += not interruption.gone
        if not self._at.cohort or self._restarts > _MOST_RESTARTS:
            raise ProtocolError("the sites keep restarting" if self._at.cohort else "every site has gone")
        self._listener.save(self._at)


def _check_trainable(surveyed: Surveyed) -> None:
    plan = surveyed.plan
    if not plan.class_rows[0]:
        names = [*plan.classes[1:], *surveyed.folded]
        raise InputError(f"no training row is benign; name the benign class with --benign (there are {listed(names)})")
    if not sum(plan.class_rows[1:]):
        raise InputError("every training row is benign, and a training needs some attacks to learn from")
    if not plan.space.columns:
        reasons = ", ".join(f"{name!r} ({reason})" for name, reason in list(surveyed.left_out.items())[:8])
        raise InputError(f"no column can be a feature{reasons and ': '}{reasons}")

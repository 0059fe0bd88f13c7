"""A whole training, stage after stage, and what it does when a site is lost."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fedids import model_file
from fedids.alarm import Alarm
from fedids.base import Array
from fedids.errors import InputError, listed
from fedids.model import UNKNOWN, Model
from fedids.results import Evaluation
from fedids_protocol.errors import ProtocolError
from fedids_protocol.questions import Question
from fedids_protocol.questions.judging import Evaluate, TryModel
from fedids_protocol.questions.learning import Begin, Part, Plan
from fedids_protocol.settings import Settings
from fedids_server.checkpoint import Checkpoint
from fedids_server.driver import Driver, InterruptedTripError
from fedids_server.lineup import Lineup, check_recipe, for_anomalies
from fedids_server.memory import Memory
from fedids_server.stage import Stage, ask, drive, together
from fedids_server.stages import adaptation, fusion, update
from fedids_server.stages.members import Members
from fedids_server.stages.survey import Surveyed, survey
from fedids_server.stages.threshold import set_gates

_USUAL_TRIPS, _JUDGING_TRIPS = 88, 11
_LEAST_BENIGN_ROWS = 200
_MOST_RESTARTS = 20

# Hears the stage's name, the round trips so far, and how many there will be.
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Listener:
    progress: Progress = lambda stage, trips, expected: None
    tell: Callable[[str], None] = lambda line: None
    save: Callable[[Checkpoint], None] = lambda checkpoint: None
    review: Callable[[Surveyed], None] = lambda surveyed: None  # It may raise, before anything is learned.


@dataclass(frozen=True)
class Outcome:
    model: Model
    packed: bytes
    surveyed: Surveyed
    begin: Begin
    question: Evaluate
    evaluation: Evaluation
    unsure_share: float | None
    notes: list[str]
    memory: Memory | None


class Training:
    def __init__(self, driver: Driver, checkpoint: Checkpoint, settings: Settings, listener: Listener) -> None:
        self._driver, self._at, self._settings, self._listener = driver, checkpoint, settings, listener
        self._stage, self._expected_trips, self._restarts = "", 0, 0

    def run(self, earlier: update.Earlier | None = None) -> Outcome:
        """Train afresh, or update an earlier model."""
        if self._at.surveyed is None and earlier:
            self._enter("survey", adaptation.trips(self._settings))
            self._at.surveyed = drive(update.survey_classes(earlier), self._patient_trip)
        elif self._at.surveyed is None:
            check_recipe(self._settings)
            self._enter("survey", _USUAL_TRIPS)
            self._at.surveyed = _trainable(drive(survey(self._settings.scaling), self._patient_trip))
            self._listener.save(self._at)
        self._listener.review(self._at.surveyed)
        while True:
            try:
                surveyed = self._at.surveyed
                return drive(
                    self._update(surveyed, earlier) if earlier else self._learn_and_judge(surveyed), self._trip
                )
            except InterruptedTripError as interruption:
                self._start_attempt(interruption)

    def _settings_for(self, plan: Plan) -> Settings:
        settings = self._settings.model_copy(update={"seed": (self._settings.seed + len(self._at.dropped)) % 2**32})
        return settings if plan.is_supervised else for_anomalies(settings)

    def _begin(self, plan: Plan, most_class_rows: int | None = None) -> Stage[Begin]:
        at = self._at
        if plan.is_supervised and not at.teachers:
            raise ProtocolError("every site that has labels has gone")
        settings = self._settings_for(plan)
        begin = Begin(plan=plan, settings=settings, with_counts=at.part_rows is None, most_class_rows=most_class_rows)
        counts = yield from ask(begin)
        at.part_rows = at.part_rows or counts[0].tolist()
        return begin

    def _update(self, surveyed: Surveyed, earlier: update.Earlier) -> Stage[Outcome]:
        self._stage, self._expected_trips = "update", self._at.trips + 2 + adaptation.trips(self._settings)
        begin, (model, step) = yield from together(
            self._begin(surveyed.plan, update.MOST_CLASS_ROWS),
            update.update(earlier, surveyed.plan, self._at.teachers, self._settings_for(surveyed.plan)),
        )
        self._at.memory, new = step.memory, model.classes[len(earlier.model.classes) :]
        notes = [f"An update of model {earlier.model.version}." + f" New classes: {listed(new)}." * bool(new)]
        rows = np.sum(self._at.part_rows or (), axis=0)
        if absent := [name for name, count in zip(model.classes, rows, strict=True) if not count]:
            notes.append(f"No site had rows of {listed(absent)}. The model keeps it, and the figures do not cover it.")
        return (yield from self._evaluate(model, surveyed, begin, notes, with_importance=False))

    def _learn_and_judge(self, surveyed: Surveyed) -> Stage[Outcome]:
        at, plan = self._at, surveyed.plan
        lineup = Lineup.of(self._settings, plan)
        self._stage = "fusion" if at.members else "encoders and heads"
        begin = yield from self._begin(plan)
        settings = begin.settings
        members = Members(plan, lineup, at.cohort, at.teachers, settings)
        self._enter(self._stage, 0 if at.members else members.trips())

        if at.members is None:
            learned = yield from members.learn()
            at.losses, at.notes, at.memory = learned.losses, learned.notes, learned.memory
            vote, alarm = fusion.equal_vote(learned.ensemble, len(plan.classes)), Alarm(budget=0.5, log_odds=0)
            draft = Model(surveyed.view, plan.classes, plan.space, learned.ensemble, vote, alarm)
            at.members = model_file.to_bytes(draft)
            self._listener.save(at)

        self._enter("fusion", 0)
        model = model_file.from_bytes(at.members)
        (strangeness,) = yield from ask(TryModel(model=at.members, anomaly_members=len(lineup.anomaly_members)))
        equal = fusion.equal_vote(model.ensemble, len(plan.classes), strangeness)
        settled, alarm = yield from fusion.settle_fusion(model.ensemble, equal, plan, settings)
        self._stage = "threshold"
        settled, unsure_share = yield from set_gates(settled, alarm)
        model, notes = replace(model, fusion=settled, alarm=alarm), [*lineup.notes, *at.notes]
        outcome = yield from self._evaluate(model, surveyed, begin, notes, forecaster=lineup.forecaster)
        return replace(outcome, unsure_share=unsure_share)

    def _evaluate(
        self,
        model: Model,
        surveyed: Surveyed,
        begin: Begin,
        notes: list[str],
        *,
        forecaster: str | None = None,
        with_importance: bool = True,
    ) -> Stage[Outcome]:
        self._stage, part_rows = "evaluation", np.array(self._at.part_rows)
        question = Evaluate(
            fusion=model.fusion,
            alarm=model.alarm,
            part=Part.TEST if part_rows[Part.TEST].any() else Part.VALIDATION,
            classes=len(model.classes),
            columns=len(model.space.columns) * with_importance,
            forecaster=forecaster,
        )
        figures, notes = question.figures((yield from ask(question)), model), [*surveyed.notes(), *notes]
        notes += model.alarm.doubts()
        packed = model_file.to_bytes(model)
        model = replace(model, digest=model_file.manifest_sha256(packed), number=None)
        return Outcome(model, packed, surveyed, begin, question, figures, None, notes, self._at.memory)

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


def _trainable(surveyed: Surveyed) -> Surveyed:
    """Without labels of both kinds, the plan becomes one for an anomaly detector."""
    plan = surveyed.plan
    benign, attacks = plan.class_rows[0], sum(plan.class_rows[1:])
    if not benign and not plan.unlabelled_rows:
        names = [*plan.classes[1:], *surveyed.folded]
        raise InputError(f"no training row is benign; name the benign class with --benign (there are {listed(names)})")
    if not plan.space.columns:
        reasons = ", ".join(f"{name!r} ({reason})" for name, reason in list(surveyed.left_out.items())[:8])
        raise InputError(f"no column can be a feature{reasons and ': '}{reasons}")
    if attacks and benign >= (_LEAST_BENIGN_ROWS if plan.unlabelled_rows else 1):
        return surveyed
    changes = {
        "classes": [plan.classes[0], UNKNOWN],
        "class_of": {label: min(position, 1) for label, position in plan.class_of.items()},
        "class_rows": [benign + plan.unlabelled_rows, attacks],
        "unlabelled_rows": 0,
        "is_supervised": False,
    }
    return surveyed.model_copy(update={"plan": plan.model_copy(update=changes), "folded": []})

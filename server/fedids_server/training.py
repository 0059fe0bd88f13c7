"""A whole training, stage after stage, and what it does when a site is lost."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fedids.errors import InputError, listed
from fedids.evaluation.results import Evaluation
from fedids.model import Model, model_file
from fedids.model.predictions import UNKNOWN
from fedids.model.thresholds import AlertThresholds
from fedids.types import Array
from fedids_protocol.errors import ProtocolError
from fedids_protocol.queries.begin import Begin, Split
from fedids_protocol.queries.evaluation import Evaluate, TryModel
from fedids_protocol.queries.schema import GlobalSchema
from fedids_protocol.query import Query
from fedids_protocol.settings import Settings
from fedids_server.checkpoint import Checkpoint
from fedids_server.engine.stage import Stage, ask, drive, together
from fedids_server.ensemble.members import Members
from fedids_server.ensemble.spec import EnsembleSpec, check_recipe, for_anomalies
from fedids_server.rounds import RoundInterruptedError, RoundRunner
from fedids_server.stages import fusion
from fedids_server.stages.incremental import adaptation, update
from fedids_server.stages.incremental.state import IncrementalState
from fedids_server.stages.schema.discovery import DiscoveredSchema, discover_schema
from fedids_server.stages.thresholds import set_early_exits

_USUAL_ROUNDS, _EVALUATION_ROUNDS = 88, 11
_MIN_BENIGN_ROWS = 200
_MAX_RESTARTS = 20

# Hears the stage's name, the round trips so far, and how many there will be.
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Listener:
    progress: Progress = lambda stage, rounds, expected: None
    notify: Callable[[str], None] = lambda line: None
    save: Callable[[Checkpoint], None] = lambda checkpoint: None
    review: Callable[[DiscoveredSchema], None] = lambda discovered: None  # It may raise, before anything is learned.


@dataclass(frozen=True)
class TrainingResult:
    model: Model
    model_bytes: bytes
    discovered: DiscoveredSchema
    begin: Begin
    query: Evaluate
    evaluation: Evaluation
    unsure_share: float | None
    notes: list[str]
    incremental_state: IncrementalState | None


class Training:
    def __init__(
        self, round_runner: RoundRunner, checkpoint: Checkpoint, settings: Settings, listener: Listener
    ) -> None:
        self._round_runner, self._at, self._settings, self._listener = round_runner, checkpoint, settings, listener
        self._stage, self._expected_rounds, self._restarts = "", 0, 0

    def run(self, earlier: update.BaseModelState | None = None) -> TrainingResult:
        """Train afresh, or update an earlier model."""
        if self._at.discovered is None and earlier:
            self._enter("survey", adaptation.rounds(self._settings))
            self._at.discovered = drive(update.discover_classes(earlier), self._round_with_retries)
        elif self._at.discovered is None:
            check_recipe(self._settings)
            self._enter("survey", _USUAL_ROUNDS)
            self._at.discovered = _trainable(
                drive(discover_schema(self._settings.scaling, self._at.feature_version), self._round_with_retries)
            )
            self._listener.save(self._at)
        self._listener.review(self._at.discovered)
        while True:
            try:
                discovered = self._at.discovered
                return drive(
                    self._update(discovered, earlier) if earlier else self._train_and_evaluate(discovered),
                    self._run_round,
                )
            except RoundInterruptedError as interruption:
                self._start_attempt(interruption)

    def _settings_for(self, global_schema: GlobalSchema) -> Settings:
        settings = self._settings.model_copy(update={"seed": (self._settings.seed + len(self._at.dropped)) % 2**32})
        return settings if global_schema.is_supervised else for_anomalies(settings)

    def _begin(self, global_schema: GlobalSchema, max_class_rows: int | None = None) -> Stage[Begin]:
        at = self._at
        if global_schema.is_supervised and not at.labelled_sites:
            raise ProtocolError("every site that has labels has gone")
        settings = self._settings_for(global_schema)
        begin = Begin(
            global_schema=global_schema,
            settings=settings,
            with_counts=at.split_rows is None,
            max_class_rows=max_class_rows,
        )
        counts = yield from ask(begin)
        at.split_rows = at.split_rows or counts[0].tolist()
        return begin

    def _update(self, discovered: DiscoveredSchema, earlier: update.BaseModelState) -> Stage[TrainingResult]:
        self._stage, self._expected_rounds = "update", self._at.rounds + 2 + adaptation.rounds(self._settings)
        begin, (model, step) = yield from together(
            self._begin(discovered.global_schema, update.MAX_CLASS_ROWS),
            update.update(
                earlier, discovered.global_schema, self._at.labelled_sites, self._settings_for(discovered.global_schema)
            ),
        )
        self._at.incremental_state, new = step.incremental_state, model.classes[len(earlier.model.classes) :]
        notes = [f"An update of model {earlier.model.version}." + f" New classes: {listed(new)}." * bool(new)]
        rows = np.sum(self._at.split_rows or (), axis=0)
        if absent := [name for name, count in zip(model.classes, rows, strict=True) if not count]:
            notes.append(f"No site had rows of {listed(absent)}. The model keeps it, and the figures do not cover it.")
        return (yield from self._evaluate(model, discovered, begin, notes, with_importance=False))

    def _train_and_evaluate(self, discovered: DiscoveredSchema) -> Stage[TrainingResult]:
        at, global_schema = self._at, discovered.global_schema
        ensemble_spec = EnsembleSpec.of(self._settings, global_schema)
        self._stage = "fusion" if at.members else "encoders and heads"
        begin = yield from self._begin(global_schema)
        settings = begin.settings
        members = Members(global_schema, ensemble_spec, at.cohort, at.labelled_sites, settings)
        self._enter(self._stage, 0 if at.members else members.rounds())

        if at.members is None:
            learned = yield from members.learn()
            at.losses, at.notes, at.incremental_state = learned.losses, learned.notes, learned.incremental_state
            vote, alert_thresholds = (
                fusion.equal_vote(learned.ensemble, len(global_schema.classes)),
                AlertThresholds(budget=0.5, log_odds=0),
            )
            draft = Model(
                discovered.input_spec,
                global_schema.classes,
                global_schema.feature_schema,
                learned.ensemble,
                vote,
                alert_thresholds,
            )
            at.members = model_file.to_bytes(draft)
            self._listener.save(at)

        self._enter("fusion", 0)
        model = model_file.from_bytes(at.members)
        (anomaly_score,) = yield from ask(
            TryModel(model=at.members, anomaly_members=len(ensemble_spec.anomaly_members))
        )
        equal = fusion.equal_vote(model.ensemble, len(global_schema.classes), anomaly_score)
        settled, alert_thresholds = yield from fusion.settle_fusion(model.ensemble, equal, global_schema, settings)
        self._stage = "threshold"
        settled, unsure_share = yield from set_early_exits(settled, alert_thresholds)
        model, notes = (
            replace(model, fusion=settled, alert_thresholds=alert_thresholds),
            [*ensemble_spec.notes, *at.notes],
        )
        outcome = yield from self._evaluate(model, discovered, begin, notes, forecaster=ensemble_spec.forecaster)
        return replace(outcome, unsure_share=unsure_share)

    def _evaluate(
        self,
        model: Model,
        discovered: DiscoveredSchema,
        begin: Begin,
        notes: list[str],
        *,
        forecaster: str | None = None,
        with_importance: bool = True,
    ) -> Stage[TrainingResult]:
        self._stage, split_rows = "evaluation", np.array(self._at.split_rows)
        query = Evaluate(
            fusion=model.fusion,
            alert_thresholds=model.alert_thresholds,
            part=Split.TEST if split_rows[Split.TEST].any() else Split.VALIDATION,
            classes=len(model.classes),
            columns=len(model.feature_schema.columns) * with_importance,
            forecaster=forecaster,
        )
        figures, notes = query.figures((yield from ask(query)), model), [*discovered.notes(), *notes]
        notes += model.alert_thresholds.caveats()
        packed = model_file.to_bytes(model)
        model = replace(model, sha256=model_file.manifest_sha256(packed), number=None)
        return TrainingResult(model, packed, discovered, begin, query, figures, None, notes, self._at.incremental_state)

    def _enter(self, stage: str, rounds_before_evaluation: int) -> None:
        self._stage, self._expected_rounds = stage, self._at.rounds + rounds_before_evaluation + _EVALUATION_ROUNDS

    def _run_round(self, queries: list[Query]) -> list[list[Array]]:
        self._listener.progress(self._stage, self._at.rounds, self._expected_rounds)
        return self._round_runner.run_round(queries)

    def _round_with_retries(self, queries: list[Query]) -> list[list[Array]]:
        """The survey goes on from where it is, so that no total is asked for a second time."""
        while True:
            try:
                return self._run_round(queries)
            except RoundInterruptedError as interruption:
                self._start_attempt(interruption)

    def _start_attempt(self, interruption: RoundInterruptedError) -> None:
        self._listener.notify(str(interruption))
        self._at.start_attempt(interruption.gone)
        self._restarts += not interruption.gone
        if not self._at.cohort or self._restarts > _MAX_RESTARTS:
            raise ProtocolError("the sites keep restarting" if self._at.cohort else "every site has gone")
        self._listener.save(self._at)


def _trainable(discovered: DiscoveredSchema) -> DiscoveredSchema:
    """Without labels of both kinds, the plan becomes one for an anomaly detector."""
    global_schema = discovered.global_schema
    benign, attacks = global_schema.class_rows[0], sum(global_schema.class_rows[1:])
    if not benign and not global_schema.unlabelled_rows:
        names = [*global_schema.classes[1:], *discovered.folded]
        raise InputError(f"no training row is benign; name the benign class with --benign (there are {listed(names)})")
    if not global_schema.feature_schema.columns:
        reasons = ", ".join(f"{name!r} ({reason})" for name, reason in list(discovered.left_out.items())[:8])
        raise InputError(f"no column can be a feature{reasons and ': '}{reasons}")
    if attacks and benign >= (_MIN_BENIGN_ROWS if global_schema.unlabelled_rows else 1):
        return discovered
    changes = {
        "classes": [global_schema.classes[0], UNKNOWN],
        "class_of": {label: min(position, 1) for label, position in global_schema.class_of.items()},
        "class_rows": [benign + global_schema.unlabelled_rows, attacks],
        "unlabelled_rows": 0,
        "is_supervised": False,
    }
    return discovered.model_copy(update={"global_schema": global_schema.model_copy(update=changes), "folded": []})

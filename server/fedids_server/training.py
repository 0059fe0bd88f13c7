"""A whole training, stage after stage."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fedids import model_file
from fedids.base import Array
from fedids.ensemble import ENCODER_HEAD, PLAIN_HEAD, Ensemble
from fedids.errors import InputError, listed
from fedids.fusion import Alarm
from fedids.model import Model
from fedids.results import Evaluation
from fedids.space import Coded
from fedids_protocol.members import ENCODERS
from fedids_protocol.questions.judging import TryModel
from fedids_protocol.questions.learning import Begin, Part, Plan, UseEncoders
from fedids_protocol.settings import Settings
from fedids_server.stage import Stage, ask, together
from fedids_server.stages import fusion, heads, networks
from fedids_server.stages.evaluation import evaluate
from fedids_server.stages.survey import Surveyed, survey
from fedids_server.stages.threshold import set_alarm
from fedids_server.strategies import STRATEGIES

_UPPER_GENERATIONS = 2
_OTHER_TRIPS = 18  # The survey, fusion, threshold and evaluation.


@dataclass(frozen=True)
class Outcome:
    model: Model
    packed: bytes
    surveyed: Surveyed
    evaluation: Evaluation
    unsure_share: float
    benign_validation_rows: int
    losses: dict[str, list[float]]


def expected_trips(settings: Settings) -> int:
    generation = settings.heads.steps + 2
    learning = max(settings.networks.rounds + _UPPER_GENERATIONS * generation, settings.heads.generations * generation)
    return _OTHER_TRIPS + learning


def training(cohort: list[str], settings: Settings, announce: Callable[[str], None]) -> Stage[Outcome]:
    announce("survey")
    surveyed = yield from survey(len(cohort))
    plan = surveyed.plan
    _check_trainable(surveyed)
    (part_rows,) = yield from ask(Begin(plan=plan, settings=settings))

    announce("encoders and heads")
    plain, (encoders, readouts, upper) = yield from together(
        heads.grow_head(PLAIN_HEAD, plan.space, plan, cohort, settings.heads),
        _encoders_and_head(plan, cohort, settings),
    )
    runnable = {name: encoder.network for name, encoder in encoders.items()}
    ensemble = Ensemble(runnable, readouts, {PLAIN_HEAD: plain.forest, ENCODER_HEAD: upper.forest})

    announce("fusion")
    vote = fusion.equal_vote(len(ensemble.classifiers), len(plan.classes))
    model = Model(surveyed.view, plan.classes, plan.space, ensemble, vote, Alarm(budget=0.5, log_odds=0, anomaly=0))
    _, (learned, unsure_share) = yield from together(
        ask(TryModel(model=model_file.to_bytes(model))), fusion.learn_fusion(len(ensemble.classifiers), plan, settings)
    )

    announce("threshold")
    model = replace(model, fusion=learned, alarm=(yield from set_alarm(learned, settings.alarm_budget)))

    announce("evaluation")
    packed = model_file.to_bytes(model)
    part = Part.TEST if part_rows[Part.TEST].any() else Part.VALIDATION
    evaluation = yield from evaluate(model, part)
    losses = {name: done.losses for name, done in (encoders | {PLAIN_HEAD: plain, ENCODER_HEAD: upper}).items()}
    return Outcome(model, packed, surveyed, evaluation, unsure_share, int(part_rows[Part.VALIDATION, 0]), losses)


def _encoders_and_head(
    plan: Plan, cohort: list[str], settings: Settings
) -> Stage[tuple[dict[str, networks.Trained], dict[str, Array], heads.Grown]]:
    members = [name for name, encoder in ENCODERS.items() if plan.has_history or not encoder.reads_history]
    trained = yield from together(*(networks.average_network(name, plan, settings) for name in members))
    encoders: dict[str, networks.Trained] = dict(zip(members, trained, strict=True))

    blank = Coded(plan.space, np.zeros((1, len(plan.space.columns)), np.uint8))
    width = sum(encoder.network.embed(blank).shape[1] for encoder in encoders.values())
    head = settings.heads
    smaller = {"generations": _UPPER_GENERATIONS, "trees": (head.trees + 1) // 2, "depth": min(head.depth, 5)}
    readouts = {name: encoder.readout for name, encoder in encoders.items() if encoder.readout is not None}
    refitted = list(readouts) if STRATEGIES[settings.strategy].refit_readout else []
    _, upper, *layers = yield from together(
        ask(UseEncoders(graphs={name: encoder.network.graph for name, encoder in encoders.items()})),
        heads.grow_head(ENCODER_HEAD, width, plan, cohort, head.model_copy(update=smaller)),
        *(networks.refit_readout(name, readouts[name], plan, _UPPER_GENERATIONS * head.steps) for name in refitted),
    )
    return encoders, readouts | dict(zip(refitted, layers, strict=True)), upper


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

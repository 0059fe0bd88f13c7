"""Stages 2 and 3 side by side: the plain head grows while the encoders, and then the head on them, are trained."""

import numpy as np

from fedids.base import Array
from fedids.ensemble import ENCODER_HEAD, PLAIN_HEAD, Ensemble
from fedids.space import Coded
from fedids_protocol.members import ENCODERS
from fedids_protocol.questions.learning import Plan, UseEncoders
from fedids_protocol.settings import Settings
from fedids_server.stage import Stage, ask, together
from fedids_server.stages import heads, networks
from fedids_server.strategies import STRATEGIES

_UPPER_GENERATIONS = 2


def trips(settings: Settings) -> int:
    generation = settings.heads.steps + 2
    return max(settings.networks.rounds + _UPPER_GENERATIONS * generation, settings.heads.generations * generation)


def learn_members(plan: Plan, cohort: list[str], settings: Settings) -> Stage[tuple[Ensemble, dict[str, list[float]]]]:
    """The members, and each one's training loss as it went."""
    plain, (encoders, readouts, upper) = yield from together(
        heads.grow_head(PLAIN_HEAD, plan.space, plan, cohort, settings.heads),
        _encoders_and_head(plan, cohort, settings),
    )
    runnable = {name: encoder.network for name, encoder in encoders.items()}
    losses = {name: done.losses for name, done in (encoders | {PLAIN_HEAD: plain, ENCODER_HEAD: upper}).items()}
    return Ensemble(runnable, readouts, {PLAIN_HEAD: plain.forest, ENCODER_HEAD: upper.forest}), losses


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

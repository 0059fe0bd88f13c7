"""Stages 2 and 3 side by side: forests on the plain features grow while the networks, and then their head, train."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fedids.base import Array
from fedids.ensemble import ENCODER_HEAD, PLAIN_HEAD, Ensemble
from fedids.space import Coded
from fedids_protocol.questions.learning import Plan, UseEncoders
from fedids_protocol.questions.trees import SetAside
from fedids_protocol.settings import Settings
from fedids_server.lineup import ADABOOST, ISOLATION_FOREST, LIGHTGBM, Lineup, head_settings
from fedids_server.memory import Memory
from fedids_server.stage import Stage, ask, by_name, together
from fedids_server.stages import adaboost, adaptation, heads, isolation, networks
from fedids_server.strategies import strategy_of


@dataclass(frozen=True)
class Learned:
    ensemble: Ensemble
    losses: dict[str, list[float]]  # Each member's, as it went.
    notes: list[str]
    memory: Memory | None  # If the model can be updated.


class Members:
    def __init__(self, plan: Plan, lineup: Lineup, cohort: list[str], teachers: list[str], settings: Settings) -> None:
        self._plan, self._lineup, self._settings = plan, lineup, settings
        self._cohort, self._teachers = cohort, teachers
        self._plain = [name for name in lineup.forests if name not in (ENCODER_HEAD, ISOLATION_FOREST)]
        # Unlabelled traffic may be mostly attacks, so a head must sift it before anything learns it as normal.
        self._sifts = bool(plan.unlabelled_rows and self._plain)
        self._memory: Memory | None = None

    def trips(self) -> int:
        plain = max(map(self._forest_trips, self._plain), default=0)
        upper = self._forest_trips(ENCODER_HEAD) if ENCODER_HEAD in self._lineup.forests else 0
        encoders = self._settings.networks.rounds * bool(self._lineup.networks) + upper
        return plain + 1 + encoders if self._sifts else max(plain, encoders)

    def learn(self) -> Stage[Learned]:
        growing, notes = by_name({name: self._plain_forest(name) for name in self._plain}), []
        if self._sifts:
            plain = yield from growing
            ((aside,),) = yield from ask(SetAside(forest=plain[self._plain[0]].forest.to_json()))
            notes.append(f"{aside:,} of {self._plan.unlabelled_rows:,} unlabelled rows were set aside as attacks.")
            encoders, readouts, others = yield from self._encoders_and_others()
        else:
            plain, (encoders, readouts, others) = yield from together(growing, self._encoders_and_others())
        ensemble = Ensemble(
            networks={name: encoder.network for name, encoder in encoders.items()},
            readouts=readouts,
            forests={name: grown.forest for name, grown in (plain | others).items()},
            classifiers=self._lineup.classifiers,
            anomaly_members=self._lineup.anomaly_members,
        )
        losses = {name: done.losses for name, done in (encoders | plain | others).items() if done.losses}
        return Learned(ensemble, losses, notes, self._memory)

    def _options(self, name: str) -> dict[str, Any]:
        return self._settings.members[name].options

    def _forest_trips(self, name: str) -> int:
        if name == ADABOOST:
            return adaboost.trips(**self._options(name))
        head = head_settings(name, self._settings)
        adapting = 1 + self._settings.adaptation.after_training * adaptation.trips(self._settings)
        return head.generations * (head.steps + 2) + adapting * self._is_adaptable(name)

    def _plain_forest(self, name: str) -> Stage[heads.Grown]:
        if name == ADABOOST:
            return (yield from adaboost.boost(self._plan, **self._options(name)))
        plan, teachers, settings = self._plan, self._teachers, self._settings
        head = head_settings(name, settings)
        grown = yield from heads.grow_head(name, plan.space, plan, teachers, head, is_leafwise=name == LIGHTGBM)
        if self._is_adaptable(name):
            self._memory = yield from adaptation.remember(name, grown, plan, teachers, settings)
            for _ in range(settings.adaptation.after_training):
                step = yield from adaptation.adapt(name, grown.forest, self._memory, plan, teachers, settings)
                grown, self._memory = heads.Grown(step.forest, [*grown.losses, step.loss]), step.memory
        return grown

    def _is_adaptable(self, name: str) -> bool:
        return name == PLAIN_HEAD and self._lineup.classifiers[:1] == [name] and self._settings.fusion == "learned"

    def _encoders_and_others(
        self,
    ) -> Stage[tuple[dict[str, networks.Trained], dict[str, Array], dict[str, heads.Grown]]]:
        plan, settings, lineup = self._plan, self._settings, self._lineup
        encoders = yield from by_name(
            {name: networks.average_network(name, plan, self._cohort, settings) for name in lineup.networks}
        )
        readouts = {name: done.readout for name, done in encoders.items() if name in lineup.classifiers}
        refitted = list(readouts) if strategy_of(settings).refit_readout else []
        others = {}
        if ISOLATION_FOREST in lineup.forests:
            others[ISOLATION_FOREST] = isolation.isolate(plan.space, settings.seed, **self._options(ISOLATION_FOREST))
        if ENCODER_HEAD in lineup.forests:
            blank = Coded(plan.space, np.zeros((1, len(plan.space.columns)), np.uint8))
            width = sum(encoder.network.embed(blank).shape[1] for encoder in encoders.values())
            head = head_settings(ENCODER_HEAD, settings)
            others[ENCODER_HEAD] = heads.grow_head(ENCODER_HEAD, width, plan, self._teachers, head)
        graphs = {name: encoder.network.graph for name, encoder in encoders.items()}
        *_, grown, layers = yield from together(
            *([ask(UseEncoders(graphs=graphs))] if refitted or ENCODER_HEAD in others else []),
            by_name(others),
            by_name({n: networks.refit_readout(n, readouts[n], plan, 2 * settings.heads.steps) for n in refitted}),
        )
        return encoders, readouts | layers, grown

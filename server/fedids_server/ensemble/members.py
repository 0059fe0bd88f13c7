"""Stages 2 and 3 side by side: forests on the plain features grow while the networks, and then their head, train."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fedids.features.schema import BinnedBatch
from fedids.model.ensemble import ENCODER_HEAD, PLAIN_HEAD, Ensemble
from fedids.types import Array
from fedids_protocol.queries.gbdt import SetAside
from fedids_protocol.queries.neural import UseEncoders
from fedids_protocol.queries.schema import GlobalSchema
from fedids_protocol.settings import Settings
from fedids_server.engine.stage import Stage, ask, by_name, together
from fedids_server.ensemble.spec import ADABOOST, ISOLATION_FOREST, LIGHTGBM, EnsembleSpec, gbdt_settings
from fedids_server.stages import adaboost, gbdt, isolation_forest, neural
from fedids_server.stages.incremental import adaptation
from fedids_server.stages.incremental.state import IncrementalState
from fedids_server.strategies import strategy_of


@dataclass(frozen=True)
class Learned:
    ensemble: Ensemble
    losses: dict[str, list[float]]  # Each member's, as it went.
    notes: list[str]
    incremental_state: IncrementalState | None  # If the model can be updated.


class Members:
    def __init__(
        self,
        global_schema: GlobalSchema,
        ensemble_spec: EnsembleSpec,
        cohort: list[str],
        labelled_sites: list[str],
        settings: Settings,
    ) -> None:
        self._global_schema, self._ensemble_spec, self._settings = global_schema, ensemble_spec, settings
        self._cohort, self._labelled_sites = cohort, labelled_sites
        self._plain = [name for name in ensemble_spec.forests if name not in (ENCODER_HEAD, ISOLATION_FOREST)]
        # Unlabelled traffic may be mostly attacks, so a head must sift it before anything learns it as normal.
        self._sifts = bool(global_schema.unlabelled_rows and self._plain)
        self._incremental_state: IncrementalState | None = None

    def rounds(self) -> int:
        plain = max(map(self._forest_rounds, self._plain), default=0)
        upper = self._forest_rounds(ENCODER_HEAD) if ENCODER_HEAD in self._ensemble_spec.forests else 0
        encoders = self._settings.networks.rounds * bool(self._ensemble_spec.networks) + upper
        return plain + 1 + encoders if self._sifts else max(plain, encoders)

    def learn(self) -> Stage[Learned]:
        growing, notes = by_name({name: self._plain_forest(name) for name in self._plain}), []
        if self._sifts:
            plain = yield from growing
            ((aside,),) = yield from ask(SetAside(forest=plain[self._plain[0]].forest.to_json()))
            notes.append(
                f"{aside:,} of {self._global_schema.unlabelled_rows:,} unlabelled rows were set aside as attacks."
            )
            encoders, readouts, others = yield from self._encoders_and_others()
        else:
            plain, (encoders, readouts, others) = yield from together(growing, self._encoders_and_others())
        ensemble = Ensemble(
            networks={name: encoder.network for name, encoder in encoders.items()},
            readouts=readouts,
            forests={name: grown.forest for name, grown in (plain | others).items()},
            classifiers=self._ensemble_spec.classifiers,
            anomaly_members=self._ensemble_spec.anomaly_members,
        )
        losses = {name: done.losses for name, done in (encoders | plain | others).items() if done.losses}
        return Learned(ensemble, losses, notes, self._incremental_state)

    def _options(self, name: str) -> dict[str, Any]:
        return self._settings.members[name].options

    def _forest_rounds(self, name: str) -> int:
        if name == ADABOOST:
            return adaboost.rounds(**self._options(name))
        gbdt_options = gbdt_settings(name, self._settings)
        adapting = 1 + self._settings.adaptation.after_training * adaptation.rounds(self._settings)
        return gbdt_options.generations * (gbdt_options.steps + 2) + adapting * self._is_adaptable(name)

    def _plain_forest(self, name: str) -> Stage[gbdt.FittedForest]:
        if name == ADABOOST:
            return (yield from adaboost.boost(self._global_schema, **self._options(name)))
        global_schema, labelled_sites, settings = self._global_schema, self._labelled_sites, self._settings
        gbdt_options = gbdt_settings(name, settings)
        grown = yield from gbdt.grow_gbdt(
            name,
            global_schema.feature_schema,
            global_schema,
            labelled_sites,
            gbdt_options,
            is_leafwise=name == LIGHTGBM,
        )
        if self._is_adaptable(name):
            self._incremental_state = yield from adaptation.remember(
                name, grown, global_schema, labelled_sites, settings
            )
            for _ in range(settings.adaptation.after_training):
                step = yield from adaptation.adapt(
                    name, grown.forest, self._incremental_state, global_schema, labelled_sites, settings
                )
                grown, self._incremental_state = (
                    gbdt.FittedForest(step.forest, [*grown.losses, step.loss]),
                    step.incremental_state,
                )
        return grown

    def _is_adaptable(self, name: str) -> bool:
        return (
            name == PLAIN_HEAD and self._ensemble_spec.classifiers[:1] == [name] and self._settings.fusion == "learned"
        )

    def _encoders_and_others(
        self,
    ) -> Stage[tuple[dict[str, neural.Trained], dict[str, Array], dict[str, gbdt.FittedForest]]]:
        global_schema, settings, ensemble_spec = self._global_schema, self._settings, self._ensemble_spec
        encoders = yield from by_name(
            {
                name: neural.average_network(name, global_schema, self._cohort, settings)
                for name in ensemble_spec.networks
            }
        )
        readouts = {name: done.readout for name, done in encoders.items() if name in ensemble_spec.classifiers}
        refitted = list(readouts) if strategy_of(settings).refit_readout else []
        others = {}
        if ISOLATION_FOREST in ensemble_spec.forests:
            others[ISOLATION_FOREST] = isolation_forest.isolate(
                global_schema.feature_schema, settings.seed, **self._options(ISOLATION_FOREST)
            )
        if ENCODER_HEAD in ensemble_spec.forests:
            blank = BinnedBatch(
                global_schema.feature_schema, np.zeros((1, len(global_schema.feature_schema.columns)), np.uint8)
            )
            width = sum(encoder.network.embed(blank).shape[1] for encoder in encoders.values())
            gbdt_options = gbdt_settings(ENCODER_HEAD, settings)
            others[ENCODER_HEAD] = gbdt.grow_gbdt(
                ENCODER_HEAD, width, global_schema, self._labelled_sites, gbdt_options
            )
        graphs = {name: encoder.network.graph for name, encoder in encoders.items()}
        *_, grown, layers = yield from together(
            *([ask(UseEncoders(graphs=graphs))] if refitted or ENCODER_HEAD in others else []),
            by_name(others),
            by_name(
                {n: neural.refit_readout(n, readouts[n], global_schema, 2 * settings.heads.steps) for n in refitted}
            ),
        )
        return encoders, readouts | layers, grown

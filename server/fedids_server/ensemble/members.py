"""Training all of an ensemble's members, in as few rounds as their dependencies allow.

    forests on the features ----------------------------------------------->
    networks ---------------> encoder head, readouts and isolation forest ->

The two rows share their rounds. With unlabelled rows they run one after the other instead: that traffic may be mostly
attacks, so a forest must sift it before any member learns it as normal.
"""

from dataclasses import dataclass

from fedids.model.ensemble import ENCODER_HEAD, PLAIN_HEAD, Ensemble
from fedids.types import Float64Array
from fedids_server.engine.context import TrainingContext
from fedids_server.engine.onnx_export import embedding_width
from fedids_server.engine.stage import Stage, by_name, together
from fedids_server.ensemble.spec import (
    ADABOOST,
    ISOLATION_FOREST,
    LIGHTGBM,
    EnsembleSpec,
    forest_options,
    gbdt_settings,
)
from fedids_server.stages import adaboost, gbdt, isolation_forest, neural
from fedids_server.stages.gbdt import FittedForest
from fedids_server.stages.incremental import adaptation
from fedids_server.stages.incremental.state import IncrementalState
from fedids_server.strategies import new_strategy


@dataclass(frozen=True)
class TrainedMembers:
    """The result of `MemberTraining.train`.

    Attributes:
        ensemble: The members.
        losses: Each member's training loss as it went.
        notes: For the user.
        incremental_state: What an update goes on from, if the model can be updated.
    """

    ensemble: Ensemble
    losses: dict[str, list[float]]
    notes: list[str]
    incremental_state: IncrementalState | None


@dataclass(frozen=True)
class _NetworksAndLaterMembers:
    networks: dict[str, neural.TrainedNetwork]
    readouts: dict[str, Float64Array]
    forests: dict[str, FittedForest]


class MemberTraining:
    """Runs the members' stages. The sites must have seen `Begin`."""

    def __init__(self, spec: EnsembleSpec, context: TrainingContext) -> None:
        self._spec = spec
        self._context = context
        self._schema = context.global_schema
        self._settings = context.settings
        self._feature_forests = [name for name in spec.forests if name not in (ENCODER_HEAD, ISOLATION_FOREST)]
        self._sifts_unlabelled_rows = bool(self._schema.unlabelled_rows and self._feature_forests)
        # An update adapts only the first classifier, and only a learned fusion lets that add classes.
        self._is_updatable = spec.classifiers[:1] == [PLAIN_HEAD] and self._settings.fusion == "learned"
        self._incremental_state: IncrementalState | None = None

    def expected_rounds(self) -> int:
        """About how many rounds `train` takes."""
        forest_rounds = max(map(self._forest_rounds, self._feature_forests), default=0)
        network_rounds = self._settings.networks.rounds if self._spec.networks else 0
        if ENCODER_HEAD in self._spec.forests:
            network_rounds += self._forest_rounds(ENCODER_HEAD)
        if self._sifts_unlabelled_rows:
            return forest_rounds + 1 + network_rounds
        return max(forest_rounds, network_rounds)

    def train(self) -> Stage[TrainedMembers]:
        """Train every member of the spec."""
        growing = by_name({name: self._train_feature_forest(name) for name in self._feature_forests})
        notes = []
        if self._sifts_unlabelled_rows:
            feature_forests = yield from growing
            set_aside = yield from gbdt.set_aside_attacks(feature_forests[self._feature_forests[0]].forest)
            unlabelled = self._schema.unlabelled_rows
            notes.append(f"{set_aside:,} of {unlabelled:,} unlabelled rows were set aside as attacks.")
            rest = yield from self._train_networks_and_later_members()
        else:
            feature_forests, rest = yield from together(growing, self._train_networks_and_later_members())

        forests = feature_forests | rest.forests
        ensemble = Ensemble(
            networks={name: trained.network for name, trained in rest.networks.items()},
            readouts=rest.readouts,
            forests={name: fitted.forest for name, fitted in forests.items()},
            classifiers=self._spec.classifiers,
            anomaly_members=self._spec.anomaly_members,
        )
        losses = {name: member.losses for name, member in (rest.networks | forests).items() if member.losses}
        return TrainedMembers(ensemble, losses, notes, self._incremental_state)

    def _forest_rounds(self, name: str) -> int:
        if name == ADABOOST:
            return adaboost.adaboost_rounds(self._adaboost_options())
        rounds = gbdt.gbdt_rounds(gbdt_settings(name, self._settings))
        if name == PLAIN_HEAD and self._is_updatable:
            rounds += 1 + self._settings.adaptation.after_training * adaptation.step_rounds(self._settings)
        return rounds

    def _adaboost_options(self) -> adaboost.AdaBoostOptions:
        return forest_options(adaboost.AdaBoostOptions, self._settings.members[ADABOOST])

    def _train_feature_forest(self, name: str) -> Stage[FittedForest]:
        if name == ADABOOST:
            return (yield from adaboost.boost(self._schema, self._adaboost_options()))
        spec = gbdt.GbdtSpec(
            member=name,
            settings=gbdt_settings(name, self._settings),
            columns=len(self._schema.feature_schema.columns),
            feature_schema=self._schema.feature_schema,
            proposer="lightgbm" if name == LIGHTGBM else "xgboost",
        )
        fitted = yield from gbdt.grow_gbdt(spec, self._context)
        if name == PLAIN_HEAD and self._is_updatable:
            state = yield from adaptation.initial_state(fitted, self._context)
            for _ in range(self._settings.adaptation.after_training):
                step = yield from adaptation.adapt(fitted.forest, state, self._context)
                fitted = FittedForest(step.forest, [*fitted.losses, step.loss])
                state = step.incremental_state
            self._incremental_state = state
        return fitted

    def _train_networks_and_later_members(self) -> Stage[_NetworksAndLaterMembers]:
        trained = yield from by_name(
            {name: neural.average_network(name, self._context) for name in self._spec.networks}
        )
        networks = {name: each.network for name, each in trained.items()}
        readouts = {
            name: each.readout
            for name, each in trained.items()
            if each.readout is not None and name in self._spec.classifiers
        }

        refits = {}
        if new_strategy(self._settings).refit_readout:
            steps = 2 * self._settings.heads.steps  # They fit in the rounds of the encoder head's two generations.
            refits = {name: neural.refit_readout(name, start, self._schema, steps) for name, start in readouts.items()}
        growing = {}
        if ISOLATION_FOREST in self._spec.forests:
            options = forest_options(isolation_forest.IsolationOptions, self._settings.members[ISOLATION_FOREST])
            growing[ISOLATION_FOREST] = isolation_forest.isolate(
                self._schema.feature_schema, self._settings.seed, options
            )
        if ENCODER_HEAD in self._spec.forests:
            width = sum(embedding_width(network, self._schema.feature_schema) for network in networks.values())
            spec = gbdt.GbdtSpec(ENCODER_HEAD, gbdt_settings(ENCODER_HEAD, self._settings), columns=width)
            growing[ENCODER_HEAD] = gbdt.grow_gbdt(spec, self._context)

        later = together(by_name(growing), by_name(refits))
        if refits or ENCODER_HEAD in growing:
            later = neural.on_embeddings(networks, later)
        forests, refitted = yield from later
        return _NetworksAndLaterMembers(trained, readouts | refitted, forests)

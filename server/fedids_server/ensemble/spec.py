"""Which of a recipe's members train on this federation's data, and in which role."""

import inspect
from dataclasses import dataclass
from typing import Self

from fedids.errors import InputError, error_context
from fedids.features.binning import NumberColumn
from fedids.features.schema import FeatureSchema
from fedids.model.ensemble import ENCODER_HEAD, PLAIN_HEAD
from fedids_networks import Classifier, Encoder, build
from fedids_protocol.queries.schema import GlobalSchema
from fedids_protocol.settings import GbdtSettings, Settings, validated
from fedids_server.stages import adaboost, isolation_forest
from fedids_server.stages.neural import check_exportable
from fedids_server.strategies import strategy_of

LIGHTGBM, ADABOOST, ISOLATION_FOREST = "lightgbm", "adaboost", "isolation_forest"
GBDT_MEMBERS = (PLAIN_HEAD, ENCODER_HEAD, LIGHTGBM)
FORESTS = (*GBDT_MEMBERS, ADABOOST, ISOLATION_FOREST)


@dataclass(frozen=True)
class EnsembleSpec:
    networks: dict[str, Encoder]
    forests: list[str]
    classifiers: list[str]
    anomaly_members: list[str]
    notes: list[str]

    @classmethod
    def of(cls, settings: Settings, global_schema: GlobalSchema) -> Self:
        members = settings.members
        built = {
            name: build(
                name,
                members[name],
                global_schema.feature_schema,
                len(global_schema.classes),
                global_schema.history_summaries,
            )
            for name in members.keys() - FORESTS
        }
        idle = sorted(
            name for name, network in built.items() if network.reads_history and not global_schema.has_history
        )
        anomaly_detectors = [
            name for name in members if name == ISOLATION_FOREST or (name in built and built[name].benign_only)
        ]
        active = [name for name in (members if global_schema.is_supervised else anomaly_detectors) if name not in idle]
        if not set(active) & set(built):
            active = [name for name in active if name != ENCODER_HEAD]
        voting = [name for name in active if members[name].weight]
        classifiers = [
            n for n in voting if n not in anomaly_detectors and (n in FORESTS or isinstance(built[n], Classifier))
        ]
        anomaly_members = [name for name in voting if name in anomaly_detectors]
        history = "flows in a sensor's order, or a table with --time and --entity"
        if not classifiers and not anomaly_members:
            need = history if global_schema.is_supervised else "labelled attacks"
            raise InputError(f"no member of the recipe {settings.recipe!r} can judge this data: it needs {need}")
        notes = [
            f"{name} sat out: it needs {history}."
            for name in idle
            if global_schema.is_supervised or name in anomaly_detectors
        ]
        networks = {name: built[name] for name in active if name in built}
        return cls(networks, [name for name in active if name in FORESTS], classifiers, anomaly_members, notes)

    @property
    def forecaster(self) -> str | None:
        return next((name for name, network in self.networks.items() if network.forecasts), None)


def for_anomalies(settings: Settings) -> Settings:
    """Where anomaly members judge alone, they must know even the rare benign rows, so they train longer and finer."""
    usual = settings.networks
    finer = {
        "local_steps": min(5 * usual.local_steps, 10_000),
        "learning_rate": usual.learning_rate / 4,
        "weight_decay": usual.weight_decay or 1e-6,
    }
    return settings.model_copy(update={"networks": usual.model_copy(update=finer)})


def gbdt_settings(name: str, settings: Settings) -> GbdtSettings:
    values = settings.heads.model_dump()
    if name == ENCODER_HEAD:
        values |= {"generations": 2, "trees": (settings.heads.trees + 1) // 2, "depth": min(settings.heads.depth, 5)}
    return validated(GbdtSettings, values | settings.members[name].options)


def check_recipe(settings: Settings) -> None:
    """Refuse a recipe that could not be trained or saved, before any site is asked anything."""
    feature_schema = FeatureSchema(columns=[NumberColumn(name=str(at), edges=[0]) for at in range(8)])
    strategy_of(settings)
    for name, member in settings.members.items():
        with error_context(f"members.{name}"):
            if name not in FORESTS:
                network = build(name, member, feature_schema, 3)
                if ":" in member.uses:
                    check_exportable(network, feature_schema)
            elif member.uses:
                raise InputError("this name belongs to a forest, which takes no `uses`")
            elif name in GBDT_MEMBERS:
                gbdt_settings(name, settings)
            else:
                stage = adaboost.boost if name == ADABOOST else isolation_forest.isolate
                known = {
                    key: p.default for key, p in inspect.signature(stage).parameters.items() if p.default != p.empty
                }
                for key, value in member.options.items():
                    if key not in known or not value or not isinstance(value, int | type(known[key])):
                        raise InputError(f"its options are {' and '.join(known)}, as numbers above 0")

"""Which of a recipe's members train on this federation's data, and in which role."""

from dataclasses import dataclass
from typing import Self, TypeVar

from pydantic import ValidationError

from fedids.errors import InputError, error_context
from fedids.features.binning import NumberColumn
from fedids.features.schema import FeatureSchema
from fedids.model.ensemble import ENCODER_HEAD, PLAIN_HEAD
from fedids.types import Strict
from fedids_networks import Classifier, Encoder, build
from fedids_protocol.queries.schema import GlobalSchema
from fedids_protocol.settings import GbdtSettings, Member, Settings
from fedids_protocol.toml_files import validated
from fedids_server.engine.onnx_export import check_exportable
from fedids_server.stages.adaboost import AdaBoostOptions
from fedids_server.stages.isolation_forest import IsolationOptions
from fedids_server.stages.neural import build_network
from fedids_server.strategies import new_strategy

# A member with one of these names consists of trees. Any other is a network.
LIGHTGBM = "lightgbm"
ADABOOST = "adaboost"
ISOLATION_FOREST = "isolation_forest"
GBDT_MEMBERS = (PLAIN_HEAD, ENCODER_HEAD, LIGHTGBM)
FORESTS = (*GBDT_MEMBERS, ADABOOST, ISOLATION_FOREST)

_ENCODER_HEAD_GENERATIONS = 2
_MAX_ENCODER_HEAD_DEPTH = 5
_HISTORY = "flows in a sensor's order, or a table with --time and --entity"
# What a recipe's networks are tried on, before the real schema is known.
_EXAMPLE_COLUMNS = 8
_EXAMPLE_CLASSES = 3

Options = TypeVar("Options", bound=Strict)


@dataclass(frozen=True)
class EnsembleSpec:
    """The members that train, each list in the recipe's order.

    Attributes:
        networks: Untrained networks by name.
        forests: The members that consist of trees.
        classifiers: The members whose class probabilities are fused.
        anomaly_members: Those whose anomaly scores are. A network in neither list only feeds the encoder head.
        notes: For the user, on members that cannot train.
    """

    networks: dict[str, Encoder]
    forests: list[str]
    classifiers: list[str]
    anomaly_members: list[str]
    notes: list[str]

    @classmethod
    def for_schema(cls, settings: Settings, global_schema: GlobalSchema) -> Self:
        """Leave out the members that need labels or hosts' history which the data lacks.

        Raises:
            InputError: No member that has a vote is left.
        """
        members = settings.members
        networks = {name: build_network(name, global_schema, settings) for name in members if name not in FORESTS}
        benign_only = {ISOLATION_FOREST, *(name for name, network in networks.items() if network.benign_only)}
        need_history = {name for name, network in networks.items() if network.reads_history}

        eligible = [name for name in members if global_schema.is_supervised or name in benign_only]
        idle = [] if global_schema.has_history else sorted(need_history.intersection(eligible))
        active = [name for name in eligible if name not in idle]
        if networks.keys().isdisjoint(active):
            active = [name for name in active if name != ENCODER_HEAD]

        voting = [name for name in active if members[name].weight]
        can_classify = {*FORESTS, *(name for name, network in networks.items() if isinstance(network, Classifier))}
        classifiers = [name for name in voting if name in can_classify and name not in benign_only]
        anomaly_members = [name for name in voting if name in benign_only]
        if not classifiers and not anomaly_members:
            need = _HISTORY if global_schema.is_supervised else "labelled attacks"
            raise InputError(f"no member of the recipe {settings.recipe!r} can score this data: it needs {need}")
        return cls(
            networks={name: networks[name] for name in active if name in networks},
            forests=[name for name in active if name in FORESTS],
            classifiers=classifiers,
            anomaly_members=anomaly_members,
            notes=[f"{name} sat out: it needs {_HISTORY}." for name in idle],
        )

    @property
    def forecaster(self) -> str | None:
        """The first network that forecasts a host's next records."""
        return next((name for name, network in self.networks.items() if network.forecasts), None)


def gbdt_settings(name: str, settings: Settings) -> GbdtSettings:
    """`[heads]`, made smaller for the encoder head, with the member's own options on top."""
    shared = settings.heads
    if name == ENCODER_HEAD:
        shared = shared.replace(
            generations=_ENCODER_HEAD_GENERATIONS,
            trees=(shared.trees + 1) // 2,
            depth=min(shared.depth, _MAX_ENCODER_HEAD_DEPTH),
        )
    return validated(GbdtSettings, shared.model_dump() | settings.members[name].options)


def forest_options(kind: type[Options], member: Member) -> Options:
    """The options of AdaBoost or of the isolation forest, or `InputError` if the member has others."""
    try:
        return kind.model_validate(member.options)
    except ValidationError as error:
        raise InputError(f"its options are {' and '.join(kind.model_fields)}, as numbers above 0") from error


def check_recipe(settings: Settings) -> None:
    """Raise `InputError` for a recipe that could not be trained or saved, before any site is asked anything."""
    new_strategy(settings)
    for name, member in settings.members.items():
        with error_context(f"members.{name}"):
            if name not in FORESTS:
                _check_network(name, member)
            elif member.uses:
                raise InputError("this name belongs to a forest, which takes no `uses`")
            elif name in GBDT_MEMBERS:
                gbdt_settings(name, settings)
            elif name == ADABOOST:
                forest_options(AdaBoostOptions, member)
            else:
                forest_options(IsolationOptions, member)


def _check_network(name: str, member: Member) -> None:
    columns = [NumberColumn(name=str(position), edges=[0]) for position in range(_EXAMPLE_COLUMNS)]
    feature_schema = FeatureSchema(columns=list(columns))
    network = build(name, member, feature_schema, _EXAMPLE_CLASSES)
    if member.is_users_code:
        check_exportable(network, feature_schema)

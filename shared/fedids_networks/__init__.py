"""The networks. Each is one file, and can join a recipe once it is listed here."""

import pkgutil
from collections.abc import Collection
from typing import Any

from fedids.errors import InputError
from fedids.features.schema import FeatureSchema
from fedids_networks.autoencoder import Autoencoder
from fedids_networks.base import Classifier, Encoder
from fedids_networks.benign_lstm import BenignLstm
from fedids_networks.gdcc import GdccEd
from fedids_networks.lstm import Lstm
from fedids_networks.mlp import Mlp
from fedids_networks.neural_tree import NeuralTree
from fedids_networks.tabtransformer import TabTransformer
from fedids_networks.user_module import UserModule
from fedids_protocol.settings import Member

ENCODERS: dict[str, type[Encoder]] = {
    "autoencoder": Autoencoder,
    "benign_lstm": BenignLstm,
    "gdcc": GdccEd,
    "lstm": Lstm,
    "mlp": Mlp,
    "neural_tree": NeuralTree,
    "tabtransformer": TabTransformer,
}

__all__ = ["ENCODERS", "Classifier", "Encoder", "build", "installed"]


def installed(path: str) -> Any:
    """What `package.module:Class` names. Nothing is ever fetched."""
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise InputError(f"{path} is not installed here ({error})") from error


def build(
    name: str, member: Member, feature_schema: FeatureSchema, classes: int, history_summaries: Collection[str] = ()
) -> Encoder:
    uses = member.uses or name
    if ":" not in uses and uses not in ENCODERS:
        raise InputError(f"no network is called {uses!r}; there are {', '.join(ENCODERS)}, and package.module:Class")
    kind = ENCODERS.get(uses) or installed(uses)
    try:
        if isinstance(kind, type) and issubclass(kind, Encoder):
            network = kind(feature_schema, classes, **member.options)
        else:
            network = UserModule(feature_schema, classes, kind, member.options)
    except (TypeError, ValueError) as error:
        raise InputError(f"the member {name!r} cannot be made: {error}") from error
    if isinstance(network, Lstm):
        network.hide_columns(history_summaries)
    return network

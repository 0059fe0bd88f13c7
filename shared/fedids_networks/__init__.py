"""The neural members. Each is one file, and can join a recipe once it is listed in `ENCODERS`.

The names of a network's layers and parameters become part of its ONNX graph, and so of a seeded model's bytes.
"""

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
    """Import what `package.module:Class` names, or raise `InputError`. Nothing is ever downloaded."""
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise InputError(f"{path} is not installed here ({error})") from error


def build(
    name: str, member: Member, feature_schema: FeatureSchema, classes: int, history_summaries: Collection[str] = ()
) -> Encoder:
    """An untrained network for a recipe's member. Its weights come from torch's global random generator.

    Args:
        name: The member's name, which is also that of its network unless `member.uses` names another.
        member: Its settings.
        feature_schema: The columns that it reads.
        classes: How many there are.
        history_summaries: The columns that fedids computed from several earlier records. The LSTM is not shown them.

    Raises:
        InputError: There is no such network, or it does not take the member's options.
    """
    network_class = _network_class(member.uses or name)
    try:
        if isinstance(network_class, type) and issubclass(network_class, Encoder):
            network = network_class(feature_schema, classes, **member.options)
        else:
            network = UserModule(feature_schema, classes, network_class, member.options)
    except (TypeError, ValueError) as error:
        raise InputError(f"the member {name!r} cannot be made: {error}") from error
    if isinstance(network, Lstm):
        network.hide_columns(history_summaries)
    return network


def _network_class(name: str) -> Any:
    if name in ENCODERS:
        return ENCODERS[name]
    if ":" in name:
        return installed(name)
    raise InputError(f"no network is called {name!r}; there are {', '.join(ENCODERS)}, and package.module:Class")

"""The networks. Each is one file, and can join a recipe once it is listed here."""

import pkgutil
from typing import Any

from fedids.errors import InputError
from fedids.space import FeatureSpace
from fedids_protocol.members.autoencoder import Autoencoder
from fedids_protocol.members.benign_lstm import BenignLstm
from fedids_protocol.members.encoder import Classifier, Encoder
from fedids_protocol.members.gdcc import GdccEd
from fedids_protocol.members.lstm import Lstm
from fedids_protocol.members.mlp import Mlp
from fedids_protocol.members.neural_tree import NeuralTree
from fedids_protocol.members.outside import Outside
from fedids_protocol.members.tabtransformer import TabTransformer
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


def build(name: str, member: Member, space: FeatureSpace, classes: int) -> Encoder:
    uses = member.uses or name
    if ":" not in uses and uses not in ENCODERS:
        raise InputError(f"no network is called {uses!r}; there are {', '.join(ENCODERS)}, and package.module:Class")
    kind = ENCODERS.get(uses) or installed(uses)
    try:
        if isinstance(kind, type) and issubclass(kind, Encoder):
            return kind(space, classes, **member.options)
        return Outside(space, classes, kind, member.options)
    except (TypeError, ValueError) as error:
        raise InputError(f"the member {name!r} cannot be made: {error}") from error

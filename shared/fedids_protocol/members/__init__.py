"""The networks. Each is one file, and joins a training by being listed here."""

from fedids_protocol.members.autoencoder import Autoencoder
from fedids_protocol.members.encoder import Classifier, Encoder
from fedids_protocol.members.lstm import Lstm
from fedids_protocol.members.tabtransformer import TabTransformer

ENCODERS: dict[str, type[Encoder]] = {"autoencoder": Autoencoder, "lstm": Lstm, "tabtransformer": TabTransformer}

__all__ = ["ENCODERS", "Classifier", "Encoder"]

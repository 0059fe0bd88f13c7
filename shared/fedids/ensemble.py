"""The trained members of a model, and what each thinks of a row."""

from dataclasses import dataclass

import numpy as np

from fedids.base import Array
from fedids.forest import Forest
from fedids.network import Network
from fedids.space import Coded

PLAIN_HEAD = "plain_head"
ENCODER_HEAD = "encoder_head"
AUTOENCODER = "autoencoder"


def log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def embedding_codes(embeddings: dict[str, Array]) -> Array:
    """All encoders' outputs on one fixed grid, which needs no survey."""
    values = np.hstack([embeddings[name] for name in sorted(embeddings)])
    return np.asarray(128 + 127 * values / (2 + np.abs(values)), np.uint8)


def readout_inputs(embedding: Array, layer: Array) -> Array:
    """A classifier's hidden values, and a 1 for the bias."""
    return np.column_stack([embedding[:, : layer.shape[1] - 1], np.ones(len(embedding))])


@dataclass(frozen=True)
class Ensemble:
    networks: dict[str, Network]
    readouts: dict[str, Array]  # A classifying network's last layer: (classes, width + 1), the bias last.
    forests: dict[str, Forest]

    @property
    def classifiers(self) -> list[str]:
        return [PLAIN_HEAD, ENCODER_HEAD, *sorted(self.readouts)]

    def anomaly(self, rows: Coded) -> Array:
        """The logarithm of the autoencoder's error. Higher is stranger."""
        return self.networks[AUTOENCODER].embed(rows)[:, -1].astype(np.float64)

    def plain_opinion(self, rows: Coded) -> Array:
        """(rows, classes) log-probabilities."""
        return log_softmax(self.forests[PLAIN_HEAD].margins(rows.codes).astype(np.float64))

    def further_opinions(self, rows: Coded) -> list[Array]:
        """The log-probabilities of the classifiers after the plain head, in their order."""
        embeddings = {name: network.embed(rows) for name, network in self.networks.items()}
        logits = [self.forests[ENCODER_HEAD].margins(embedding_codes(embeddings)).astype(np.float64)]
        logits += [readout_inputs(embeddings[name], layer) @ layer.T for name, layer in sorted(self.readouts.items())]
        return [log_softmax(values) for values in logits]

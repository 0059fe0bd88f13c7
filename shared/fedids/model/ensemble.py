"""The trained members of a model, and what each thinks of a row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedids.features.schema import BinnedBatch
from fedids.model.onnx_network import Network
from fedids.model.trees.forest import Forest
from fedids.types import Array

PLAIN_HEAD = "plain_head"
ENCODER_HEAD = "encoder_head"  # The one forest that reads the networks' outputs, and not the codes.


def log_softmax(logits: Array) -> Array:
    # numpy reduces over a short last axis slowly, so the classes go first.
    by_class = np.array(logits.T, order="C")
    by_class -= by_class.max(axis=0)
    by_class -= np.log(np.exp(by_class).sum(axis=0))
    return by_class.T


def embedding_bins(embeddings: dict[str, Array]) -> Array:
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
    classifiers: list[str]  # The first sees every row. A member in neither list only feeds the encoder head.
    anomaly_members: list[str]

    def anomalies(self, rows: BinnedBatch) -> Array:
        """(anomaly members, rows). Higher is stranger."""
        outputs = [
            self.forests[name].margins(rows.bin_ids) if name in self.forests else self.networks[name].embed(rows)
            for name in self.anomaly_members
        ]
        return np.array([output[:, -1] for output in outputs], np.float64).reshape(len(outputs), len(rows))

    def member_log_probs(self, rows: BinnedBatch, members: Sequence[str]) -> list[Array]:
        """For each of these classifiers, (rows, classes) log-probabilities."""
        needed = [name for name in self.networks if name in members or ENCODER_HEAD in members]
        embeddings = {name: self.networks[name].embed(rows) for name in needed}

        def logits(name: str) -> Array:
            if name in self.readouts:
                return np.asarray(readout_inputs(embeddings[name], self.readouts[name]) @ self.readouts[name].T)
            bin_ids = embedding_bins(embeddings) if name == ENCODER_HEAD else rows.bin_ids
            return self.forests[name].margins(bin_ids).astype(np.float64)

        return [log_softmax(logits(name)) for name in members]

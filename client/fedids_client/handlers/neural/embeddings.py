"""The trained networks' outputs on a site's rows."""

from collections.abc import Mapping
from typing import NamedTuple

from fedids.model.ensemble import readout_inputs
from fedids.model.onnx_network import Network
from fedids.types import FloatArray
from fedids_client.data.splits import SiteRows
from fedids_client.engine import cross_entropy


class ReadoutFit(NamedTuple):
    """A readout on the site's training rows.

    Attributes:
        loss: The weighted cross-entropy.
        gradient: Of the readout's shape.
        inputs: (rows, embedding width + 1): what the readout multiplies.
        probs: (rows, classes).
    """

    loss: float
    gradient: FloatArray
    inputs: FloatArray
    probs: FloatArray


class Embeddings:
    """Computed from the ONNX graphs, as scoring computes them, so that what is fitted here holds for the model file.

    Attributes:
        training: (training rows, embedding width) by member.
        validation: (validation rows, embedding width) by member.
    """

    def __init__(self, rows: SiteRows, graphs: Mapping[str, bytes]) -> None:
        self._examples = rows.training
        networks = {member: Network(graph) for member, graph in graphs.items()}
        self.training = {member: network.embed(rows.training.rows) for member, network in networks.items()}
        self.validation = {member: network.embed(rows.validation.rows) for member, network in networks.items()}

    def try_readout(self, member: str, readout: FloatArray) -> ReadoutFit:
        """Apply a (classes, embedding width + 1) readout to a member's embeddings of the training rows."""
        inputs = readout_inputs(self.training[member], readout)
        logits = inputs @ readout.T
        entropy = cross_entropy.loss_and_gradient(logits, self._examples.classes, self._examples.sample_weight)
        return ReadoutFit(entropy.loss, entropy.logit_gradient.T @ inputs, inputs, entropy.probs)

"""A decision tree whose inner nodes are small networks that route rows softly (Metan et al., 2024)."""

import torch
from torch import Tensor, nn

from fedids.features.schema import FeatureSchema
from fedids_networks.base import DirectClassifier

_MAX_DEPTH = 8
_MIN_PROB = 1e-7  # Keeps a logarithm finite.


class NeuralTree(DirectClassifier):
    """A full binary tree, laid out as a heap. Its prediction is the mean of its leaves' class distributions.

    Args:
        feature_schema: The columns that it reads.
        classes: How many there are.
        depth: How many levels of inner nodes it has.
        node_width: The hidden units of each inner node's network.

    Attributes:
        look: The hidden layers of all inner nodes, as one.
        decide: (nodes, node_width) each node's output weights, which give the logit of turning right.
        lean: (nodes,) each node's output bias.
        leaves: (leaves, classes) logits.
        turns: (2 * nodes, leaves). See `_turns_to_leaves`.
    """

    turns: Tensor

    def __init__(self, feature_schema: FeatureSchema, classes: int, depth: int = 5, node_width: int = 8) -> None:
        super().__init__(feature_schema, classes)
        if not 1 <= depth <= _MAX_DEPTH:
            raise ValueError(f"its depth must be from 1 to {_MAX_DEPTH}")
        self._nodes = 2**depth - 1
        self._node_width = node_width
        self.look = nn.Linear(self.inputs, self._nodes * node_width)
        self.decide = nn.Parameter(torch.randn(self._nodes, node_width) / node_width**0.5)
        self.lean = nn.Parameter(torch.zeros(self._nodes))
        self.leaves = nn.Parameter(torch.randn(2**depth, classes) / 2)
        self.register_buffer("turns", _turns_to_leaves(self._nodes))

    def leaf_probs(self, inputs: Tensor) -> Tensor:
        """(rows, leaves) the probability of reaching each leaf: the product of those of the turns on its path."""
        node_hidden = torch.relu(self.look(inputs)).reshape(-1, self._nodes, self._node_width)
        right_logits = (node_hidden * self.decide).sum(dim=2) + self.lean
        turn_probs = torch.sigmoid(torch.cat([right_logits, -right_logits], dim=1))
        return torch.exp(torch.log(turn_probs + _MIN_PROB) @ self.turns)

    def hidden(self, inputs: Tensor) -> Tensor:
        """(rows, classes) log-probabilities."""
        return torch.log(self.leaf_probs(inputs) @ torch.softmax(self.leaves, dim=1) + _MIN_PROB)


def _turns_to_leaves(nodes: int) -> Tensor:
    """(2 * nodes, leaves): 1 where a turn is on a leaf's path. All nodes' right turns come first, and then the left."""
    leaves = nodes + 1
    turns = torch.zeros(2 * nodes, leaves)
    for leaf in range(leaves):
        node = nodes + leaf
        while node > 0:
            parent, is_right_child = divmod(node - 1, 2)
            turn = parent if is_right_child else nodes + parent
            turns[turn, leaf] = 1
            node = parent
    return turns

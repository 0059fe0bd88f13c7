"""A decision tree whose inner nodes are small networks that route rows softly (Metan et al., 2024)."""

import torch
from torch import Tensor, nn

from fedids.features.schema import FeatureSchema
from fedids_networks.base import DirectClassifier

_DEEPEST = 8
_TINY = 1e-7


class NeuralTree(DirectClassifier):
    turns: Tensor

    def __init__(self, feature_schema: FeatureSchema, classes: int, depth: int = 5, node_width: int = 8) -> None:
        super().__init__(feature_schema, classes)
        if not 1 <= depth <= _DEEPEST:
            raise ValueError(f"its depth must be from 1 to {_DEEPEST}")
        self._nodes, self._node_width = 2**depth - 1, node_width
        self.look = nn.Linear(self.inputs, self._nodes * node_width)
        self.decide = nn.Parameter(torch.randn(self._nodes, node_width) / node_width**0.5)
        self.lean = nn.Parameter(torch.zeros(self._nodes))
        self.leaves = nn.Parameter(torch.randn(2**depth, classes) / 2)
        # Which turns lead to each leaf: first every node's right turn, and then its left one.
        turns = torch.zeros(2 * self._nodes, 2**depth)
        for leaf in range(2**depth):
            place = self._nodes + leaf
            while place:
                place, is_right = divmod(place - 1, 2)
                turns[place + self._nodes * (1 - is_right), leaf] = 1
        self.register_buffer("turns", turns)

    def reach(self, inputs: Tensor) -> Tensor:
        """(rows, leaves): the probability of arriving at each."""
        seen = torch.relu(self.look(inputs)).reshape(-1, self._nodes, self._node_width)
        rightward = (seen * self.decide).sum(dim=2) + self.lean
        return torch.exp(torch.log(torch.sigmoid(torch.cat([rightward, -rightward], dim=1)) + _TINY) @ self.turns)

    def hidden(self, inputs: Tensor) -> Tensor:
        return torch.log(self.reach(inputs) @ torch.softmax(self.leaves, dim=1) + _TINY)

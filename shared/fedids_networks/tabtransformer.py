"""A small transformer for tables, which embeds numbers and categories alike."""

import torch
from torch import Tensor, nn

from fedids.features.schema import FeatureSchema
from fedids_networks.base import Classifier

_TOKENS = 8
_TOKEN_WIDTH = 16


class TabTransformer(Classifier):
    """One layer of self-attention over a fixed number of tokens, and then a hidden layer of this `width`.

    Each token is a learned mix of the columns' embeddings, so attention costs the same however many columns there are.
    """

    def __init__(self, feature_schema: FeatureSchema, classes: int, width: int = 48) -> None:
        super().__init__(feature_schema, classes, width)
        self.embed = nn.Sequential(nn.Linear(self.inputs, _TOKENS * _TOKEN_WIDTH), nn.GELU())
        self.project = nn.Linear(_TOKEN_WIDTH, 3 * _TOKEN_WIDTH)
        # Attention starts faint and grows where it helps. At full strength it overfits small tables.
        self.attention_strength = nn.Parameter(torch.full((_TOKEN_WIDTH,), 0.1))
        self.feed = nn.Sequential(nn.Flatten(), nn.Linear(_TOKENS * _TOKEN_WIDTH, self.width), nn.GELU())

    def hidden(self, inputs: Tensor) -> Tensor:
        """(rows, width) the hidden layer."""
        tokens = self.embed(inputs).reshape(-1, _TOKENS, _TOKEN_WIDTH)
        query, key, value = self.project(tokens).split(_TOKEN_WIDTH, dim=2)
        attention = torch.softmax(query @ key.transpose(1, 2) * _TOKEN_WIDTH**-0.5, dim=2)
        embedding: Tensor = self.feed(tokens + self.attention_strength * (attention @ value))
        return embedding

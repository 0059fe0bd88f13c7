"""Learns which record follows a benign run, so that a large error marks a strange one (Widia and Anwar, 2026)."""

import torch
from torch import Tensor, nn

from fedids.features.schema import FeatureSchema
from fedids_networks.base import Encoder, log_error


class BenignLstm(Encoder):
    """Gives only the logarithm of its error."""

    reads_history = True
    benign_only = True

    def __init__(self, feature_schema: FeatureSchema, classes: int, width: int = 32) -> None:
        super().__init__(feature_schema, classes)
        self.recur = nn.LSTM(self.inputs, width, batch_first=True)
        self.predict = nn.Linear(width, self.inputs)

    def forward(self, inputs: Tensor) -> Tensor:
        return log_error(self._miss(inputs))

    def loss(self, inputs: Tensor, classes: Tensor) -> Tensor:
        return torch.mean(self._miss(inputs) ** 2)

    def _miss(self, inputs: Tensor) -> Tensor:
        predicted: Tensor = self.predict(self.recur(inputs[:, :-1])[0][:, -1])
        return predicted - inputs[:, -1]

"""An LSTM that predicts a benign host's next record. A large error marks an anomaly (Widia and Anwar, 2026)."""

import torch
from torch import Tensor, nn

from fedids.features.schema import FeatureSchema
from fedids_networks.base import Encoder, log_mean_square


class BenignLstm(Encoder):
    """Predicts a window's last record from those before it. `width` is that of the LSTM's state."""

    reads_history = True
    benign_only = True

    def __init__(self, feature_schema: FeatureSchema, classes: int, width: int = 32) -> None:
        super().__init__(feature_schema, classes)
        self.recur = nn.LSTM(self.inputs, width, batch_first=True)
        self.predict = nn.Linear(width, self.inputs)

    def forward(self, inputs: Tensor) -> Tensor:
        """(rows, 1) the logarithm of the prediction error."""
        return log_mean_square(self._prediction_errors(inputs))

    def loss(self, inputs: Tensor, classes: Tensor) -> Tensor:
        """The mean squared prediction error."""
        return torch.mean(self._prediction_errors(inputs) ** 2)

    def _prediction_errors(self, inputs: Tensor) -> Tensor:
        states, _ = self.recur(inputs[:, :-1])
        predicted: Tensor = self.predict(states[:, -1])
        return predicted - inputs[:, -1]

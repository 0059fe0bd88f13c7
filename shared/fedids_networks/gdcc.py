"""Gated dilated causal convolutions that feed a forecasting LSTM (Gopalakrishnan et al., 2025)."""

import torch
from torch import Tensor, nn

from fedids.features.schema import HORIZON, FeatureSchema
from fedids_networks.base import Classifier


class GdccEd(Classifier):
    """Classifies a window's last record, and forecasts its last HORIZON records from those before them.

    Layer i has dilation 2**i, so a state depends on its own record and the 2**layers - 1 before it.
    """

    reads_history = True
    forecasts = True

    def __init__(self, feature_schema: FeatureSchema, classes: int, width: int = 32, layers: int = 3) -> None:
        super().__init__(feature_schema, classes, width)
        if not 1 <= layers <= 3:
            raise ValueError("a window has room for 1 to 3 layers")
        self.embed = nn.Linear(self.inputs, width)
        self.filters = nn.ModuleList(
            nn.Conv1d(width, 2 * width, kernel_size=2, dilation=2**layer, padding=2**layer) for layer in range(layers)
        )
        self.decode = nn.LSTM(width, width, batch_first=True)
        self.predict = nn.Linear(width, self.inputs)

    def states(self, inputs: Tensor) -> Tensor:
        """(rows, steps, width)."""
        states: Tensor = self.embed(inputs).transpose(1, 2)
        for layer, convolve in enumerate(self.filters):
            signal, gate = convolve(states)[:, :, : -(2**layer)].split(self.width, dim=1)  # Drops the future's side.
            states = states + torch.tanh(signal) * torch.sigmoid(gate)
        return states.transpose(1, 2)

    def hidden(self, inputs: Tensor) -> Tensor:
        return self.states(inputs)[:, -1]

    def forward(self, inputs: Tensor) -> Tensor:
        states = self.states(inputs)
        return torch.cat([states[:, -1], self.readout(states[:, -1]), self._forecast(states).flatten(1)], dim=1)

    def loss(self, inputs: Tensor, classes: Tensor) -> Tensor:
        states = self.states(inputs)
        has_past = inputs[:, -HORIZON - 1].any(dim=1)[:, None, None]
        miss = (self._forecast(states) - inputs[:, -HORIZON:]) * has_past
        return nn.functional.cross_entropy(self.readout(states[:, -1]), classes) + torch.mean(miss**2)

    def _forecast(self, states: Tensor) -> Tensor:
        known = states[:, -HORIZON - 1 : -HORIZON]
        forecast: Tensor = self.predict(self.decode(torch.cat([known] * HORIZON, dim=1))[0])
        return forecast

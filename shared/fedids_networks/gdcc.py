"""Gated dilated causal convolutions that feed a forecasting LSTM (Gopalakrishnan et al., 2025)."""

import torch
from torch import Tensor, nn

from fedids.features.schema import HORIZON, FeatureSchema
from fedids_networks.base import Classifier

_MAX_LAYERS = 3  # Together they then see a whole window.


class GdccEd(Classifier):
    """Classifies a window's last record, and forecasts its last HORIZON records from those before them.

    Layer i has dilation 2**i, so a state depends on its own record and the 2**layers - 1 before it.

    Args:
        feature_schema: The columns that it reads.
        classes: How many there are.
        width: Of the states.
        layers: How many convolutions there are.
    """

    reads_history = True
    forecasts = True

    def __init__(self, feature_schema: FeatureSchema, classes: int, width: int = 32, layers: int = 3) -> None:
        super().__init__(feature_schema, classes, width)
        if not 1 <= layers <= _MAX_LAYERS:
            raise ValueError(f"a window has room for 1 to {_MAX_LAYERS} layers")
        self.embed = nn.Linear(self.inputs, width)
        self.filters = nn.ModuleList(
            nn.Conv1d(width, 2 * width, kernel_size=2, dilation=2**layer, padding=2**layer) for layer in range(layers)
        )
        self.decode = nn.LSTM(width, width, batch_first=True)
        self.predict = nn.Linear(width, self.inputs)

    def states(self, inputs: Tensor) -> Tensor:
        """(rows, WINDOW, width) the state at each record."""
        states: Tensor = self.embed(inputs).transpose(1, 2)
        for layer, convolution in enumerate(self.filters):
            dilation = 2**layer
            causal = convolution(states)[:, :, :-dilation]  # The padding at the end is dropped.
            signal, gate = causal.split(self.width, dim=1)
            states = states + torch.tanh(signal) * torch.sigmoid(gate)
        return states.transpose(1, 2)

    def hidden(self, inputs: Tensor) -> Tensor:
        """(rows, width) the state at the last record."""
        return self.states(inputs)[:, -1]

    def forward(self, inputs: Tensor) -> Tensor:
        """(rows, width + classes + HORIZON * inputs): the last state, the logits and the forecast."""
        states = self.states(inputs)
        return torch.cat([states[:, -1], self.readout(states[:, -1]), self._forecast(states).flatten(1)], dim=1)

    def loss(self, inputs: Tensor, classes: Tensor) -> Tensor:
        """The cross-entropy, plus the mean squared error of the forecast where it has a record to start from."""
        states = self.states(inputs)
        has_start = inputs[:, -HORIZON - 1].any(dim=1)[:, None, None]
        errors = (self._forecast(states) - inputs[:, -HORIZON:]) * has_start
        return nn.functional.cross_entropy(self.readout(states[:, -1]), classes) + torch.mean(errors**2)

    def _forecast(self, states: Tensor) -> Tensor:
        """(rows, HORIZON, inputs). At each step, the decoder is given the state of the last record before them."""
        start = states[:, -HORIZON - 1 : -HORIZON]
        decoded, _ = self.decode(torch.cat([start] * HORIZON, dim=1))
        forecast: Tensor = self.predict(decoded)
        return forecast

"""What a network must provide."""

from abc import abstractmethod

import torch
from torch import Tensor, nn

from fedids.features.schema import FeatureSchema


class Encoder(nn.Module):
    """`forward` maps (rows, inputs), or (rows, WINDOW, inputs) if it reads history, to (rows, outputs)."""

    reads_history = False
    benign_only = False  # Then its last output is an anomaly score, on a logarithmic scale.
    forecasts = False  # Then its last outputs are the next HORIZON records.

    def __init__(self, feature_schema: FeatureSchema, classes: int) -> None:
        super().__init__()
        self.inputs = len(feature_schema.input_columns)

    @abstractmethod
    def loss(self, inputs: Tensor, classes: Tensor) -> Tensor:
        """The mean over a batch."""

    def shared_state(self) -> tuple[list[Tensor], list[Tensor]]:
        """What the sites average: the parameters that learn, and running statistics such as a batch norm's."""
        statistics = [buffer for name, buffer in self.named_buffers() if name.endswith(("running_mean", "running_var"))]
        return [parameter for parameter in self.parameters() if parameter.requires_grad], statistics


class Classifier(Encoder):
    """An encoder that learns from labels, through a linear last layer.

    Its output is `width` hidden values and then its logits, which trees could not rebuild from those.
    """

    def __init__(self, feature_schema: FeatureSchema, classes: int, width: int) -> None:
        super().__init__(feature_schema, classes)
        self.width, self.readout = width, nn.Linear(width, classes)

    @abstractmethod
    def hidden(self, inputs: Tensor) -> Tensor:
        """(rows, width)."""

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = self.hidden(inputs)
        return torch.cat([hidden, self.readout(hidden)], dim=1)

    def loss(self, inputs: Tensor, classes: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self.readout(self.hidden(inputs)), classes)


class DirectClassifier(Classifier):
    """A classifier whose hidden values are already its logits."""

    def __init__(self, feature_schema: FeatureSchema, classes: int) -> None:
        super().__init__(feature_schema, classes, width=classes)
        self.readout.requires_grad_(False)
        nn.init.eye_(self.readout.weight)
        nn.init.zeros_(self.readout.bias)


def log_error(miss: Tensor) -> Tensor:
    """(rows, 1), from (rows, inputs)."""
    return torch.log((miss * miss).mean(dim=1, keepdim=True) + 1e-6)

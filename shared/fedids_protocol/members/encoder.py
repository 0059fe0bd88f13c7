"""What a network must provide."""

from abc import abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn

from fedids.space import FeatureSpace


class Encoder(nn.Module):
    """`forward` maps (rows, inputs), or (rows, WINDOW, inputs) if it reads history, to (rows, outputs)."""

    reads_history: ClassVar[bool] = False
    benign_only: ClassVar[bool] = False

    def __init__(self, space: FeatureSpace, classes: int) -> None:
        super().__init__()
        self.inputs = len(space.input_columns)

    @abstractmethod
    def loss(self, inputs: Tensor, classes: Tensor) -> Tensor:
        """The mean over a batch."""


class Classifier(Encoder):
    """An encoder that learns from labels, through a linear last layer.

    Its output is `width` hidden values and then its logits, which trees could not rebuild from those.
    """

    width: ClassVar[int] = 32

    def __init__(self, space: FeatureSpace, classes: int) -> None:
        super().__init__(space, classes)
        self.readout = nn.Linear(self.width, classes)

    @abstractmethod
    def hidden(self, inputs: Tensor) -> Tensor:
        """(rows, width)."""

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = self.hidden(inputs)
        return torch.cat([hidden, self.readout(hidden)], dim=1)

    def loss(self, inputs: Tensor, classes: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self.readout(self.hidden(inputs)), classes)

"""What a network must provide."""

from abc import abstractmethod
from typing import ClassVar

from torch import Tensor, nn

from fedids.space import FeatureSpace


class Encoder(nn.Module):
    """`forward` maps (rows, inputs), or (rows, WINDOW, inputs) if it reads history, to (rows, width)."""

    reads_history: ClassVar[bool] = False
    benign_only: ClassVar[bool] = False

    def __init__(self, space: FeatureSpace, classes: int) -> None:
        super().__init__()
        self.inputs = len(space.input_columns)

    @abstractmethod
    def loss(self, inputs: Tensor, classes: Tensor) -> Tensor:
        """The mean over a batch."""


class Classifier(Encoder):
    """An encoder that learns from labels, through a linear last layer."""

    width: ClassVar[int] = 32

    def __init__(self, space: FeatureSpace, classes: int) -> None:
        super().__init__(space, classes)
        self.readout = nn.Linear(self.width, classes)

    def loss(self, inputs: Tensor, classes: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self.readout(self(inputs)), classes)

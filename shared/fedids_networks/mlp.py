"""A multilayer perceptron, as most federated papers use."""

from torch import Tensor, nn

from fedids.features.schema import FeatureSchema
from fedids_networks.base import Classifier


class Mlp(Classifier):
    """Two hidden layers, of twice `width` and of `width`."""

    def __init__(self, feature_schema: FeatureSchema, classes: int, width: int = 64) -> None:
        super().__init__(feature_schema, classes, width)
        self.layers = nn.Sequential(
            nn.Linear(self.inputs, 2 * width), nn.ReLU(), nn.Linear(2 * width, width), nn.ReLU()
        )

    def hidden(self, inputs: Tensor) -> Tensor:
        """(rows, width) the second hidden layer."""
        values: Tensor = self.layers(inputs)
        return values

"""An LSTM that classifies a record by the sequence of its host's records that ends with it."""

from collections.abc import Collection

import torch
from torch import Tensor, nn

from fedids.features.schema import FeatureSchema
from fedids_networks.base import Classifier


class Lstm(Classifier):
    """One LSTM layer of this `width`, after a linear embedding.

    It is not shown the features that sum up a host's past. It learns its own, and so errs on other rows than the GBDT.

    Attributes:
        shown: (inputs,) 1 for the inputs that it sees, and 0 for the others.
    """

    reads_history = True
    shown: Tensor

    def __init__(self, feature_schema: FeatureSchema, classes: int, width: int = 32) -> None:
        super().__init__(feature_schema, classes, width)
        self._input_names = [feature_schema.columns[column].name for column in feature_schema.input_columns]
        self.register_buffer("shown", torch.ones(self.inputs))
        self.embed = nn.Sequential(nn.Linear(self.inputs, self.width), nn.ReLU())
        self.recur = nn.LSTM(self.width, self.width, batch_first=True)

    def hide_columns(self, names: Collection[str]) -> None:
        """Set the inputs that come from these columns to zero, in training and in the exported graph."""
        self.shown.copy_(torch.tensor([name not in names for name in self._input_names]))

    def hidden(self, inputs: Tensor) -> Tensor:
        """(rows, width) the state after the last record."""
        states, _ = self.recur(self.embed(inputs * self.shown))
        last_state: Tensor = states[:, -1]
        return last_state

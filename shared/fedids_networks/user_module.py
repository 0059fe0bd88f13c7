"""A researcher's own torch module as a member."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from fedids.features.schema import FeatureSchema
from fedids_networks.base import DirectClassifier


class UserModule(DirectClassifier):
    """`kind(inputs, classes, **options)` maps (rows, inputs) to logits, or windows if it sets `reads_history`."""

    def __init__(self, feature_schema: FeatureSchema, classes: int, kind: Any, options: Mapping[str, Any]) -> None:
        super().__init__(feature_schema, classes)
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            raise TypeError("it is not a torch module")
        self.module = kind(self.inputs, classes, **options)
        self.reads_history = bool(getattr(self.module, "reads_history", False))

    def hidden(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.module(inputs)
        return logits

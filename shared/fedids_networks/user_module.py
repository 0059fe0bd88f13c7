"""A researcher's own torch module as a member."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from fedids.features.schema import FeatureSchema
from fedids_networks.base import DirectClassifier


class UserModule(DirectClassifier):
    """Wraps any `torch.nn.Module` that maps (rows, inputs) to (rows, classes) logits.

    A module that sets `reads_history = True` is given windows.

    Args:
        feature_schema: The columns that it reads.
        classes: How many there are.
        module_class: It is called as `module_class(inputs, classes, **options)`.
        options: From the recipe.

    Raises:
        TypeError: `module_class` is no torch module, or does not take those arguments.
    """

    def __init__(
        self, feature_schema: FeatureSchema, classes: int, module_class: Any, options: Mapping[str, Any]
    ) -> None:
        super().__init__(feature_schema, classes)
        if not (isinstance(module_class, type) and issubclass(module_class, nn.Module)):
            raise TypeError("it is not a torch module")
        self.module = module_class(self.inputs, classes, **options)
        self.reads_history = bool(getattr(self.module, "reads_history", False))

    def hidden(self, inputs: Tensor) -> Tensor:
        """(rows, classes) the module's logits."""
        logits: Tensor = self.module(inputs)
        return logits

"""Questions that begin a training, and that train the networks."""

from typing import Literal

from pydantic import Field

from fedids_protocol.query import Query, Tensor
from fedids_protocol.secagg.fixed_point import AggregateSpec

MAX_GRADIENT_NORM = 8.0
MAX_CHANGE = 16.0
LOSSES = AggregateSpec((2,), 1e6, bits=64)


class TrainNetwork(Query):
    """Take some steps from these parameters.

    Sums the site's share and its loss, its change of the parameters and, where there is a `drift` to correct by,
    its mean gradient. All are multiplied by the share.
    """

    kind: Literal["train_network"] = "train_network"
    member: str
    round: int = Field(ge=0)
    parameters: Tensor
    learning_rate: float = Field(gt=0)
    share_by_class_weight: bool = False
    proximal: float = Field(0.0, ge=0)
    global_control: Tensor | None = None  # The federation's mean gradient in the last round.
    sites: list[str] | None = None  # Those that take part in this round, if not all.

    def sums(self) -> list[AggregateSpec]:
        gradient = [] if self.global_control is None else [AggregateSpec(self.parameters.shape, MAX_GRADIENT_NORM)]
        return [LOSSES, AggregateSpec(self.parameters.shape, MAX_CHANGE), *gradient]


class UseEncoders(Query):
    kind: Literal["use_encoders"] = "use_encoders"
    graphs: dict[str, bytes]


class Fit(Query):
    """Sums the loss at these weights, the gradient and, if asked, the curvature.

    The curvature is the Hessian's diagonal blocks, one for each row of the weights.
    """

    weights: Tensor  # (blocks, block size)
    with_hessian: bool = False

    def sums(self) -> list[AggregateSpec]:
        structures = [self.weights.shape, (*self.weights.shape, self.weights.shape[-1])][: 1 + self.with_hessian]
        return [AggregateSpec(shape, 1e6, bits=64) for shape in [(1,), *structures]]


class FitReadout(Fit):
    kind: Literal["fit_readout"] = "fit_readout"
    member: str

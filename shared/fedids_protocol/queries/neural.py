"""Questions that begin a training, and that train the networks."""

from enum import IntEnum
from typing import Annotated, Literal

from pydantic import Field

from fedids.features.schema import FeatureSchema
from fedids.types import Array, Strict
from fedids_protocol.queries.base import MIN_ROWS, Query, Tensor
from fedids_protocol.queries.schema import row_weights
from fedids_protocol.secagg.fixed_point import AggregateSpec
from fedids_protocol.settings import Settings

MAX_GRADIENT_NORM = 8.0
MAX_CHANGE = 16.0
LOSSES = AggregateSpec((2,), 1e6, bits=64)


class Split(IntEnum):
    TRAINING = 0
    VALIDATION = 1
    TEST = 2


class GlobalSchema(Strict):
    """What the survey settled."""

    feature_schema: Annotated[FeatureSchema, Field(alias="space")]
    classes: list[str]  # The first is benign.
    class_of: dict[str, int]  # By label, as in the bag of names.
    class_rows: list[int]
    has_history: bool
    unlabelled_rows: int = 0
    is_supervised: bool = True  # Otherwise unlabelled rows count as benign, and only anomaly members are trained.
    emphasis: list[float] = Field(default_factory=list)  # On each class's weight, if they are not all 1.

    def row_weights(self, power: float) -> Array:
        return row_weights(self.class_rows, power, self.emphasis)


class Begin(Query):
    """Code, split and balance the rows. Counts each part's rows by class, if asked."""

    kind: Literal["begin"] = "begin"
    global_schema: GlobalSchema
    settings: Settings
    with_counts: bool = True
    max_class_rows: int | None = Field(None, ge=MIN_ROWS)  # A quick update learns from a sample of each large class.

    def sums(self) -> list[AggregateSpec]:
        return [AggregateSpec((len(Split), len(self.global_schema.classes)), bits=64)] * self.with_counts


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

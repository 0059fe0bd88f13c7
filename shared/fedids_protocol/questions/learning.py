"""Questions that begin a training, and that train the networks."""

from enum import IntEnum
from typing import Literal

from pydantic import Field

from fedids.base import Array, Strict
from fedids.space import FeatureSpace
from fedids_protocol.questions.base import MIN_ROWS, Question, Tensor
from fedids_protocol.questions.survey import row_shares
from fedids_protocol.settings import Settings
from fedids_protocol.sums import Sum

MAX_GRADIENT_NORM = 8.0
MAX_CHANGE = 16.0
LOSSES = Sum((2,), 1e6, bits=64)


class Part(IntEnum):
    TRAINING = 0
    VALIDATION = 1
    TEST = 2


class Plan(Strict):
    """What the survey settled."""

    space: FeatureSpace
    classes: list[str]  # The first is benign.
    class_of: dict[str, int]  # By label, as in the bag of names.
    class_rows: list[int]
    has_history: bool
    unlabelled_rows: int = 0
    is_supervised: bool = True  # Otherwise unlabelled rows count as benign, and only anomaly members are trained.
    emphasis: list[float] = Field(default_factory=list)  # On each class's weight, if they are not all 1.

    def row_shares(self, power: float) -> Array:
        return row_shares(self.class_rows, power, self.emphasis)


class Begin(Question):
    """Code, split and balance the rows. Counts each part's rows by class, if asked."""

    kind: Literal["begin"] = "begin"
    plan: Plan
    settings: Settings
    with_counts: bool = True
    most_class_rows: int | None = Field(None, ge=MIN_ROWS)  # A quick update learns from a sample of each large class.

    def sums(self) -> list[Sum]:
        return [Sum((len(Part), len(self.plan.classes)), bits=64)] * self.with_counts


class TrainNetwork(Question):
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
    drift: Tensor | None = None  # The federation's mean gradient in the last round.
    sites: list[str] | None = None  # Those that take part in this round, if not all.

    def sums(self) -> list[Sum]:
        gradient = [] if self.drift is None else [Sum(self.parameters.shape, MAX_GRADIENT_NORM)]
        return [LOSSES, Sum(self.parameters.shape, MAX_CHANGE), *gradient]


class UseEncoders(Question):
    kind: Literal["use_encoders"] = "use_encoders"
    graphs: dict[str, bytes]


class Fit(Question):
    """Sums the loss at these weights, the gradient and, if asked, the curvature.

    The curvature is the Hessian's diagonal blocks, one for each row of the weights.
    """

    weights: Tensor  # (blocks, block size)
    with_curvature: bool = False

    def sums(self) -> list[Sum]:
        shapes = [self.weights.shape, (*self.weights.shape, self.weights.shape[-1])][: 1 + self.with_curvature]
        return [Sum(shape, 1e6, bits=64) for shape in [(1,), *shapes]]


class FitReadout(Fit):
    kind: Literal["fit_readout"] = "fit_readout"
    member: str

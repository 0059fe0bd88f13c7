"""Questions that train the members."""

from enum import IntEnum
from typing import Literal

import numpy as np
from pydantic import Field

from fedids.base import Array, Strict
from fedids.shapes import MAX_DEPTH, Shapes
from fedids.space import FeatureSpace
from fedids_protocol.bag import Bag
from fedids_protocol.questions.base import ALL_SHARES, MIN_ROWS, Question, Tensor
from fedids_protocol.questions.survey import row_shares
from fedids_protocol.settings import Settings
from fedids_protocol.sums import Sum

MAX_GRADIENT_NORM = 8.0
MAX_CHANGE = 16.0
_LOSSES = Sum((2,), 1e6, bits=64)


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
        return [_LOSSES, Sum(self.parameters.shape, MAX_CHANGE), *gradient]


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


class AddTrees(Question):
    """Add trees whose leaves are zero. Sums the losses, and the gradient and curvature of every leaf so far."""

    kind: Literal["add_trees"] = "add_trees"
    head: str
    column: Tensor
    threshold: Tensor
    size: tuple[int, int]  # Leaves and classes.
    kept: Tensor | None = None  # A bit for each earlier leaf, if some trees are pruned first.
    values: Tensor | None = None  # Of the leaves that are kept, if they have changed.

    def shapes(self) -> Shapes:
        return Shapes(self.column, self.threshold)

    def sums(self) -> list[Sum]:
        return [_LOSSES, Sum(self.size, ALL_SHARES), Sum(self.size, ALL_SHARES)]


class FitLeaves(Question):
    """Sums two losses, and the gradient of the leaf values that are free to move.

    The first is the training loss. The second is above zero if the validation rows would have the margins shrink by
    more than about a fifth. Less than that is left to the fusion.
    """

    kind: Literal["fit_leaves"] = "fit_leaves"
    head: str
    weights: Tensor  # (free values, 1)
    free: Tensor | None = None  # A bit for each leaf and class, sent when it changes.

    def sums(self) -> list[Sum]:
        return [_LOSSES, Sum(self.weights.shape, ALL_SHARES)]


class ProposeTrees(Question):
    """Grow trees on from these leaf values, and put their shapes in the bag."""

    kind: Literal["propose_trees"] = "propose_trees"
    head: str
    generation: int = Field(ge=0)
    values: Tensor
    trees: dict[str, int]  # By site.
    depth: int = Field(ge=1, le=MAX_DEPTH)
    proposer: Literal["xgboost", "lightgbm"] = "xgboost"
    new_from: int | None = None  # A site with rows of this class or a later one proposes as many trees as all others.
    bag: Bag

    def sums(self) -> list[Sum]:
        return [self.bag.sum]


class ResumeHead(Question):
    """Start a head from these trees, to go on from where an earlier training left it."""

    kind: Literal["resume_head"] = "resume_head"
    head: str
    column: Tensor
    threshold: Tensor


class WeighLeaves(Question):
    """Sums, for each leaf of a head, the share of each class's training rows that fall in it."""

    kind: Literal["weigh_leaves"] = "weigh_leaves"
    head: str
    size: tuple[int, int]

    def sums(self) -> list[Sum]:
        return [Sum(self.size, ALL_SHARES)]


class SetAside(Question):
    """Unlabelled rows join the benign ones, unless this forest calls them attacks. Counts those set aside."""

    kind: Literal["set_aside"] = "set_aside"
    forest: bytes

    def sums(self) -> list[Sum]:
        return [Sum((1,), bits=64)]


class CountLeaves(Question):
    """The benign rows in each leaf."""

    kind: Literal["count_leaves"] = "count_leaves"
    column: Tensor
    threshold: Tensor

    def shapes(self) -> Shapes:
        return Shapes(self.column, self.threshold)

    def sums(self) -> list[Sum]:
        return [Sum((self.shapes().leaf_count,))]


def shape_bytes(depth: int) -> int:
    return 3 * ((1 << depth) - 1)


def pack_shapes(shapes: Shapes) -> list[bytes]:
    pairs = zip(shapes.column.astype("<i2"), shapes.threshold, strict=True)
    return [column.tobytes() + threshold.tobytes() for column, threshold in pairs]


def unpack_shapes(items: list[bytes], depth: int) -> Shapes:
    table = np.frombuffer(b"".join(items), np.uint8).reshape(len(items), shape_bytes(depth))
    nodes = 2**depth - 1
    return Shapes(table[:, : 2 * nodes].copy().view("<i2"), table[:, 2 * nodes :].copy())

"""Questions that fill the forests."""

from typing import Literal

import numpy as np
from pydantic import Field

from fedids.shapes import MAX_DEPTH, Shapes
from fedids_protocol.bag import Bag
from fedids_protocol.questions.base import ALL_SHARES, Question, Tensor
from fedids_protocol.questions.learning import LOSSES
from fedids_protocol.sums import Sum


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
        return [LOSSES, Sum(self.size, ALL_SHARES), Sum(self.size, ALL_SHARES)]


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
        return [LOSSES, Sum(self.weights.shape, ALL_SHARES)]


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

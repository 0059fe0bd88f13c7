"""Questions that fill the forests."""

from typing import Literal

import numpy as np
from pydantic import Field

from fedids.model.trees.structure import MAX_DEPTH, TreeStructures
from fedids_protocol.queries.neural import LOSSES
from fedids_protocol.query import TOTAL_WEIGHT, Query, Tensor
from fedids_protocol.secagg.fixed_point import AggregateSpec
from fedids_protocol.secagg.iblt import IBLT


class AddTrees(Query):
    """Add trees whose leaves are zero. Sums the losses, and the gradient and curvature of every leaf so far."""

    kind: Literal["add_trees"] = "add_trees"
    gbdt_member: str
    column: Tensor
    threshold: Tensor
    size: tuple[int, int]  # Leaves and classes.
    kept: Tensor | None = None  # A bit for each earlier leaf, if some trees are pruned first.
    values: Tensor | None = None  # Of the leaves that are kept, if they have changed.

    def structures(self) -> TreeStructures:
        return TreeStructures(self.column, self.threshold)

    def sums(self) -> list[AggregateSpec]:
        return [LOSSES, AggregateSpec(self.size, TOTAL_WEIGHT), AggregateSpec(self.size, TOTAL_WEIGHT)]


class FitLeaves(Query):
    """Sums two losses, and the gradient of the leaf values that are free to move.

    The first is the training loss. The second is above zero if the validation rows would have the margins shrink by
    more than about a fifth. Less than that is left to the fusion.
    """

    kind: Literal["fit_leaves"] = "fit_leaves"
    gbdt_member: str
    weights: Tensor  # (free values, 1)
    free: Tensor | None = None  # A bit for each leaf and class, sent when it changes.

    def sums(self) -> list[AggregateSpec]:
        return [LOSSES, AggregateSpec(self.weights.shape, TOTAL_WEIGHT)]


class ProposeTrees(Query):
    """Grow trees on from these leaf values, and put their shapes in the bag."""

    kind: Literal["propose_trees"] = "propose_trees"
    gbdt_member: str
    generation: int = Field(ge=0)
    values: Tensor
    trees: dict[str, int]  # By site.
    depth: int = Field(ge=1, le=MAX_DEPTH)
    proposer: Literal["xgboost", "lightgbm"] = "xgboost"
    new_from: int | None = None  # A site with rows of this class or a later one proposes as many trees as all others.
    iblt: IBLT

    def sums(self) -> list[AggregateSpec]:
        return [self.iblt.sum]


class ResumeGbdt(Query):
    """Start a head from these trees, to go on from where an earlier training left it."""

    kind: Literal["resume_head"] = "resume_head"
    gbdt_member: str
    column: Tensor
    threshold: Tensor


class WeighLeaves(Query):
    """Sums, for each leaf of a head, the share of each class's training rows that fall in it."""

    kind: Literal["weigh_leaves"] = "weigh_leaves"
    gbdt_member: str
    size: tuple[int, int]

    def sums(self) -> list[AggregateSpec]:
        return [AggregateSpec(self.size, TOTAL_WEIGHT)]


class SetAside(Query):
    """Unlabelled rows join the benign ones, unless this forest calls them attacks. Counts those set aside."""

    kind: Literal["set_aside"] = "set_aside"
    forest: bytes

    def sums(self) -> list[AggregateSpec]:
        return [AggregateSpec((1,), bits=64)]


class CountLeaves(Query):
    """The benign rows in each leaf."""

    kind: Literal["count_leaves"] = "count_leaves"
    column: Tensor
    threshold: Tensor

    def structures(self) -> TreeStructures:
        return TreeStructures(self.column, self.threshold)

    def sums(self) -> list[AggregateSpec]:
        return [AggregateSpec((self.structures().leaf_count,))]


def structure_bytes(depth: int) -> int:
    return 3 * ((1 << depth) - 1)


def pack_structures(structures: TreeStructures) -> list[bytes]:
    pairs = zip(structures.column.astype("<i2"), structures.threshold, strict=True)
    return [column.tobytes() + threshold.tobytes() for column, threshold in pairs]


def unpack_structures(items: list[bytes], depth: int) -> TreeStructures:
    table = np.frombuffer(b"".join(items), np.uint8).reshape(len(items), structure_bytes(depth))
    nodes = 2**depth - 1
    return TreeStructures(table[:, : 2 * nodes].copy().view("<i2"), table[:, 2 * nodes :].copy())

"""The incremental update: what it asks besides the queries of `gbdt`."""

from dataclasses import dataclass
from typing import Literal

from fedids.types import FloatArray
from fedids_protocol.queries.gbdt import WithTrees
from fedids_protocol.query import MAX_TOTAL_WEIGHT, NoAnswer, Query
from fedids_protocol.secagg.fixed_point import AggregateSpec


class ResumeGbdt(Query[NoAnswer], WithTrees):
    """Start this member afresh, with the trees of an earlier model."""

    kind: Literal["resume_gbdt"] = "resume_gbdt"

    gbdt_member: str


@dataclass(frozen=True)
class LeafOccupancy:
    """Where each class's training rows fall.

    Attributes:
        sample_weight: (leaves, classes): the sample weight of the class's rows in the leaf.
    """

    sample_weight: FloatArray


class WeighLeaves(Query[LeafOccupancy]):
    """Sum the training rows' sample weights by leaf and class.

    Attributes:
        gbdt_member: The member's name in the recipe.
        shape: The number of its leaves, and of classes.
    """

    kind: Literal["weigh_leaves"] = "weigh_leaves"
    suppression = "Synthetic rows. A leaf's sums include the site's real rows in it, however few."

    gbdt_member: str
    shape: tuple[int, int]

    def sums(self) -> dict[str, AggregateSpec]:
        """Sample weights."""
        return {"sample_weight": AggregateSpec(self.shape, MAX_TOTAL_WEIGHT)}

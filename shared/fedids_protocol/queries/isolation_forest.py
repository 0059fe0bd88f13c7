"""The isolation forest: the coordinator draws random trees, and the sites count their benign rows in the leaves."""

from dataclasses import dataclass
from typing import Literal

from fedids.types import IntArray
from fedids_protocol.queries.gbdt import WithTrees
from fedids_protocol.query import Query
from fedids_protocol.secagg.fixed_point import AggregateSpec


@dataclass(frozen=True)
class LeafCounts:
    """Where the benign training rows fall.

    Attributes:
        benign_rows: (leaves,).
    """

    benign_rows: IntArray


class CountLeaves(Query[LeafCounts], WithTrees):
    """Count the benign training rows in each leaf of these trees."""

    kind: Literal["count_leaves"] = "count_leaves"
    suppression = "Nothing: a leaf's count includes the site's rows in it, however few."

    def sums(self) -> dict[str, AggregateSpec]:
        """Counts."""
        return {"benign_rows": AggregateSpec((self.structures().leaf_count,))}

"""Gradient-boosted trees: sites propose tree structures, and all leaf weights are fitted on summed gradients."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from fedids.model.trees.structure import MAX_DEPTH, TreeStructures
from fedids.types import FloatArray, Strict
from fedids_protocol.errors import ProtocolError
from fedids_protocol.gradients import LOSS, LossGradient
from fedids_protocol.query import (
    COUNT,
    MAX_TOTAL_WEIGHT,
    FloatField,
    Int16Field,
    ItemsQuery,
    NoAnswer,
    Query,
    UInt8Field,
)
from fedids_protocol.secagg.fixed_point import AggregateSpec

Proposer = Literal["xgboost", "lightgbm"]

_COLUMN = np.dtype("<i2")
_NODE_BYTES = _COLUMN.itemsize + 1  # A column and a threshold.


class WithTrees(Strict):
    """The fields of a query that carries tree structures. Both are (trees, nodes), as in `TreeStructures`."""

    column: Int16Field
    threshold: UInt8Field

    def structures(self) -> TreeStructures:
        """The trees as they were sent."""
        return TreeStructures(self.column, self.threshold)

    def checked_structures(self, columns: int) -> TreeStructures:
        """The trees, or `ProtocolError` unless they are well-formed trees over this many columns."""
        structures = self.structures()
        if not structures.is_valid(columns):
            raise ProtocolError("a tree is malformed")
        return structures


class StartGbdt(Query[NoAnswer]):
    """Start this member afresh, with no trees."""

    kind: Literal["start_gbdt"] = "start_gbdt"

    gbdt_member: str


class ProposeTrees(ItemsQuery):
    """Boost on from the global model on the site's own rows, and list the new trees' structures.

    Attributes:
        gbdt_member: The member's name in the recipe.
        generation: Seeds the site's random choices.
        leaf_weights: (leaves, classes) float32, of the trees so far.
        trees: How many trees each site is to propose, by name.
        depth: Their greatest depth.
        proposer: The library that grows them.
        first_new_class: In an update that adds classes, the first of those. A site with rows of any of them proposes
            as many trees as `trees` asks of all sites together.
    """

    kind: Literal["propose_trees"] = "propose_trees"
    suppression = "Leaf weights, and every split that leaves under MIN_ROWS distinct real rows on one side."

    gbdt_member: str
    generation: int = Field(ge=0)
    leaf_weights: FloatField
    trees: dict[str, int]
    depth: int = Field(ge=1, le=MAX_DEPTH)
    proposer: Proposer = "xgboost"
    first_new_class: int | None = None


@dataclass(frozen=True)
class LeafGradient(LossGradient):
    """The training loss and its gradient in the leaf weights.

    Attributes:
        overconfidence: The validation loss with the logits times 0.9, less that with the logits times 0.7. It is above
            0 if the validation rows would have them shrink by more than about a fifth. Less is left to the fusion.
    """

    overconfidence: float


@dataclass(frozen=True)
class LeafHessian(LeafGradient):
    """The same with second derivatives.

    Attributes:
        hess_diag: The Hessian's diagonal. Here it and the gradient are (leaves, classes).
    """

    hess_diag: FloatArray


class AddTrees(Query[LeafHessian], WithTrees):
    """Append trees whose leaf weights are zero, and give the loss and its derivatives in every leaf weight.

    Attributes:
        gbdt_member: The member's name in the recipe.
        shape: The number of leaves once the trees are added, and of classes.
        kept: One packed bit for each earlier leaf, if some trees are to be pruned first.
        leaf_weights: (kept leaves, classes), if they are no longer those of the last `ProposeTrees`.
    """

    kind: Literal["add_trees"] = "add_trees"
    suppression = "Synthetic rows. A leaf's sums include the site's real rows in it, however few."

    gbdt_member: str
    shape: tuple[int, int]
    kept: UInt8Field | None = None
    leaf_weights: FloatField | None = None

    def sums(self) -> dict[str, AggregateSpec]:
        """A row adds at most its sample weight to a derivative."""
        by_leaf = AggregateSpec(self.shape, MAX_TOTAL_WEIGHT)
        return {"loss": LOSS, "overconfidence": LOSS, "gradient": by_leaf, "hess_diag": by_leaf}


class FitLeaves(Query[LeafGradient]):
    """Give the loss and its gradient in the free leaf weights. The others stay as they were at the last `AddTrees`.

    Attributes:
        gbdt_member: The member's name in the recipe.
        weights: (free weights, 1), which is also the gradient's shape.
        free: One packed bit for each leaf and class. It is sent only in the first step of a fit.
    """

    kind: Literal["fit_leaves"] = "fit_leaves"
    suppression = AddTrees.suppression

    gbdt_member: str
    weights: FloatField
    free: UInt8Field | None = None

    def sums(self) -> dict[str, AggregateSpec]:
        """A row adds at most its sample weight to a derivative."""
        return {"loss": LOSS, "overconfidence": LOSS, "gradient": AggregateSpec(self.weights.shape, MAX_TOTAL_WEIGHT)}


@dataclass(frozen=True)
class RowsSetAside:
    """How many unlabelled rows the forest calls attacks."""

    rows: int


class SetAside(Query[RowsSetAside]):
    """From now on, count unlabelled rows as benign unless this forest calls them attacks.

    Attributes:
        forest: As `Forest.to_json` gives it.
    """

    kind: Literal["set_aside"] = "set_aside"
    suppression = "Which rows they are, and of which class. Only their number is sent."

    forest: bytes

    def sums(self) -> dict[str, AggregateSpec]:
        """A count."""
        return {"rows": COUNT}


def structure_bytes(depth: int) -> int:
    """The length of one serialised tree structure."""
    return _NODE_BYTES * _node_count(depth)


def serialise_structures(structures: TreeStructures) -> list[bytes]:
    """One item for each tree: its nodes' columns, and then their thresholds."""
    trees = zip(structures.column.astype(_COLUMN), structures.threshold, strict=True)
    return [column.tobytes() + threshold.tobytes() for column, threshold in trees]


def parse_structures(items: list[bytes], depth: int) -> TreeStructures:
    """The inverse of `serialise_structures`, for items that are each `structure_bytes(depth)` long."""
    table = np.frombuffer(b"".join(items), np.uint8).reshape(len(items), structure_bytes(depth))
    column_bytes = _COLUMN.itemsize * _node_count(depth)
    return TreeStructures(table[:, :column_bytes].copy().view(_COLUMN), table[:, column_bytes:].copy())


def _node_count(depth: int) -> int:
    return (1 << depth) - 1

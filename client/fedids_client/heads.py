"""A site's part in a boosted head: it proposes shapes, and sums gradients for everybody's leaves."""

import numpy as np
from scipy import sparse

from fedids.base import Array
from fedids.shapes import Shapes
from fedids_client import proposals, softmax
from fedids_client.rows import Examples, SiteRows, equal_rows
from fedids_protocol.errors import ProtocolError
from fedids_protocol.questions.learning import FitLeaves, ProposeTrees, pack_shapes


class _Leaves:
    """Which leaves some rows fall in. Equal rows of a class are merged, since real traffic is full of them."""

    def __init__(self, codes: Array, classes: Array, shares: Array) -> None:
        groups = equal_rows(np.column_stack([codes, classes.astype(np.uint8)]))
        first = np.unique(groups, return_index=True)[1]
        self.codes, self.classes, self.shares = codes[first], classes[first], np.bincount(groups, shares)
        self.member_of = sparse.csr_array((len(first), 0), dtype=np.float32)

    def add(self, shapes: Shapes) -> None:
        leaves = shapes.leaves(self.codes)
        starts = np.arange(len(leaves) + 1, dtype=np.int32) * len(shapes)
        block = (np.ones(leaves.size, np.float32), leaves.ravel(), starts)
        added = sparse.csr_array(block, shape=(len(leaves), shapes.leaf_count))
        self.member_of = sparse.hstack([self.member_of, added], format="csr")

    def margins(self, values: Array) -> Array:
        return np.asarray(self.member_of @ values)


class Head:
    """`training`, `validation` and `balanced` are those rows' codes in this head's columns."""

    def __init__(self, site: SiteRows, training: Array, validation: Array, balanced: tuple[Array, Examples]) -> None:
        self._site, self._real_codes, self._balanced = site, training, balanced
        self._training = _Leaves(training, site.training.classes, site.training.shares)
        self._validation = _Leaves(validation, site.validation.classes, site.validation.shares)
        self._shapes: Shapes | None = None

    def propose(self, question: ProposeTrees) -> list[Array]:
        trees = question.trees.get(self._site.name, 0)
        if not trees or not len(self._real_codes):
            return [question.bag.fill([])]
        codes, examples = self._balanced
        rows = _Leaves(codes, examples.classes, examples.shares)
        if self._shapes is not None:
            rows.add(self._shapes)
        seed = int(self._site.random(question.head, question.generation).integers(2**31))
        weights = rows.shares * sum(self._site.plan.class_rows)
        shapes = proposals.grow(
            rows.codes, rows.classes, weights, rows.margins(question.values), trees, question.depth, seed
        )
        return [question.bag.fill(pack_shapes(proposals.without_small_leaves(shapes, self._real_codes)))]

    def fit(self, question: FitLeaves) -> list[Array]:
        training, validation = self._training, self._validation
        if question.new_trees:
            shapes = question.new_trees.shapes()
            if not shapes.is_sound(training.codes.shape[1]):
                raise ProtocolError("a tree is malformed")
            self._shapes = shapes if self._shapes is None else self._shapes + shapes
            training.add(shapes)
            validation.add(shapes)
        values = question.weights.reshape(-1, len(self._site.plan.classes))
        loss, slopes, chances = softmax.loss_and_slopes(training.margins(values), training.classes, training.shares)
        losses = np.array([loss, softmax.loss(validation.margins(values), validation.classes, validation.shares)])
        answer = [losses, (training.member_of.T @ slopes).reshape(-1, 1)]
        if question.with_curvature:
            answer.append((training.member_of.T @ softmax.bends(chances, training.shares)).reshape(-1, 1, 1))
        return answer

"""A site's part in a boosted head: it proposes shapes, and sums gradients for everybody's leaves."""

import numpy as np
from scipy import sparse

from fedids.base import Array
from fedids.shapes import Shapes
from fedids_client import leafwise, proposals, softmax
from fedids_client.rows import Examples, SiteRows, equal_rows
from fedids_protocol.errors import ProtocolError
from fedids_protocol.questions.trees import AddTrees, FitLeaves, ProposeTrees, pack_shapes

_RANDOM_SHARE = 0.3


class Leaves:
    """Which leaves some rows fall in. Equal rows of a class are merged, since real traffic is full of them."""

    def __init__(self, codes: Array, examples: Examples) -> None:
        groups = equal_rows(np.column_stack([codes, examples.classes.astype(np.uint8)]))
        first = np.unique(groups, return_index=True)[1]
        self.codes, self.classes = codes[first], examples.classes[first]
        self.shares = np.bincount(groups, examples.shares)
        self.member_of = sparse.csr_array((len(first), 0), dtype=np.float32)

    def add(self, shapes: Shapes) -> None:
        leaves = shapes.leaves(self.codes)
        starts = np.arange(len(leaves) + 1, dtype=np.int32) * len(shapes)
        block = (np.ones(leaves.size, np.float32), leaves.ravel(), starts)
        added = sparse.csr_array(block, shape=(len(leaves), shapes.leaf_count))
        self.member_of = sparse.hstack([self.member_of, added], format="csr")

    def margins(self, values: Array) -> Array:
        if len(values) != self.member_of.shape[1]:
            raise ProtocolError("the leaf values do not fit the trees")
        return np.asarray(self.member_of @ values)


class Head:
    """Synthetic rows help to propose shapes, and never reach a sum."""

    def __init__(self, site: SiteRows, training: Leaves, validation: Leaves, synthetic: list[Leaves]) -> None:
        self._site, self._training, self._validation, self._synthetic = site, training, validation, synthetic
        self._values = np.zeros((0, len(site.plan.classes)), np.float32)
        self._free, self._parts = np.zeros(0, np.intp), (training, validation, *synthetic)

    def propose(self, question: ProposeTrees) -> list[Array]:
        trees = question.trees.get(self._site.name, 0)
        if question.new_from is not None and (self._training.classes >= question.new_from).any():
            trees = sum(question.trees.values())
        self._values = question.values
        if not trees or not len(self._training.codes):
            return [question.bag.fill([])]
        parts = [self._training, *self._synthetic]
        random = self._site.random(question.head, question.generation)
        unguided = min(trees - 1, int(trees * _RANDOM_SHARE + random.random()))
        shapes = (leafwise if question.proposer == "lightgbm" else proposals).grow(
            np.vstack([part.codes for part in parts]),
            np.concatenate([part.classes for part in parts]),
            np.concatenate([part.shares for part in parts]) * sum(self._site.plan.class_rows),
            np.vstack([part.margins(question.values) for part in parts]),
            trees - unguided,
            question.depth,
            seed=int(random.integers(2**31)),
        )
        shapes += proposals.random_trees(self._training.codes, shapes, unguided, random)
        return [question.bag.fill(pack_shapes(proposals.without_small_leaves(shapes, self._training.codes)))]

    def extend(self, shapes: Shapes) -> None:
        if not shapes.is_sound(self._training.codes.shape[1]):
            raise ProtocolError("a tree is malformed")
        for part in self._parts:
            part.add(shapes)
        self._values = np.pad(self._values, ((0, shapes.leaf_count), (0, 0)))

    def weigh_leaves(self) -> list[Array]:
        rows = self._training
        by_class = (rows.classes[:, None] == np.arange(self._values.shape[1])) * rows.shares[:, None]
        return [rows.member_of.T @ by_class.astype(np.float32)]

    def add(self, question: AddTrees) -> list[Array]:
        if question.kept is not None:
            kept = np.flatnonzero(np.unpackbits(question.kept, count=self._training.member_of.shape[1]))
            for part in self._parts:
                part.member_of = part.member_of[:, kept]
        self._values = self._values if question.values is None else question.values
        self.extend(question.shapes())
        losses, gradient, chances = self._slopes(self._values)
        return [losses, gradient, self._training.member_of.T @ softmax.bends(chances, self._training.shares)]

    def fit(self, question: FitLeaves) -> list[Array]:
        if question.free is not None:
            self._free = np.flatnonzero(np.unpackbits(question.free, count=self._values.size))
        if question.weights.size != len(self._free):
            raise ProtocolError("the leaf values do not fit the trees")
        values = self._values.copy()
        values.flat[self._free] = question.weights.ravel()
        losses, gradient, _ = self._slopes(values)
        return [losses, gradient.reshape(-1, 1)[self._free]]

    def _slopes(self, values: Array) -> tuple[Array, Array, Array]:
        training, validation = self._training, self._validation
        loss, slopes, chances = softmax.loss_and_slopes(training.margins(values), training.classes, training.shares)
        margins = validation.margins(values)
        milder, much_milder = (softmax.loss(margins * by, validation.classes, validation.shares) for by in (0.9, 0.7))
        losses = np.array([loss, milder - much_milder])
        return losses, training.member_of.T @ slopes, chances

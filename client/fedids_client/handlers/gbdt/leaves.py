"""A site's part in a boosted head: it proposes shapes, and sums gradients for everybody's leaves."""

import numpy as np
from scipy import sparse

from fedids.model.trees.structure import TreeStructures
from fedids.types import Array
from fedids_client.data.splits import Examples, SiteRows, equal_rows
from fedids_client.handlers import cross_entropy
from fedids_client.handlers.gbdt import lightgbm_trees, xgboost_trees
from fedids_protocol.errors import ProtocolError
from fedids_protocol.queries.gbdt import AddTrees, FitLeaves, ProposeTrees, pack_structures

_RANDOM_SHARE = 0.3


class Leaves:
    """Which leaves some rows fall in. Equal rows of a class are merged, since real traffic is full of them."""

    def __init__(self, bin_ids: Array, examples: Examples) -> None:
        groups = equal_rows(np.column_stack([bin_ids, examples.classes.astype(np.uint8)]))
        first = np.unique(groups, return_index=True)[1]
        self.bin_ids, self.classes = bin_ids[first], examples.classes[first]
        self.sample_weight = np.bincount(groups, examples.sample_weight)
        self.member_of = sparse.csr_array((len(first), 0), dtype=np.float32)

    def add(self, structures: TreeStructures) -> None:
        leaves = structures.leaves(self.bin_ids)
        starts = np.arange(len(leaves) + 1, dtype=np.int32) * len(structures)
        block = (np.ones(leaves.size, np.float32), leaves.ravel(), starts)
        added = sparse.csr_array(block, shape=(len(leaves), structures.leaf_count))
        self.member_of = sparse.hstack([self.member_of, added], format="csr")

    def margins(self, values: Array) -> Array:
        if len(values) != self.member_of.shape[1]:
            raise ProtocolError("the leaf values do not fit the trees")
        return np.asarray(self.member_of @ values)


class GbdtHandler:
    """Synthetic rows help to propose shapes, and never reach a sum."""

    def __init__(self, site: SiteRows, training: Leaves, validation: Leaves, synthetic: list[Leaves]) -> None:
        self._site, self._training, self._validation, self._synthetic = site, training, validation, synthetic
        self._values = np.zeros((0, len(site.global_schema.classes)), np.float32)
        self._free, self._parts = np.zeros(0, np.intp), (training, validation, *synthetic)

    def propose(self, query: ProposeTrees) -> list[Array]:
        trees = query.trees.get(self._site.name, 0)
        if query.new_from is not None and (self._training.classes >= query.new_from).any():
            trees = sum(query.trees.values())
        self._values = query.values
        if not trees or not len(self._training.bin_ids):
            return [query.iblt.encode([])]
        parts = [self._training, *self._synthetic]
        random = self._site.random(query.gbdt_member, query.generation)
        unguided = min(trees - 1, int(trees * _RANDOM_SHARE + random.random()))
        structures = (lightgbm_trees if query.proposer == "lightgbm" else xgboost_trees).grow(
            np.vstack([part.bin_ids for part in parts]),
            np.concatenate([part.classes for part in parts]),
            np.concatenate([part.sample_weight for part in parts]) * sum(self._site.global_schema.class_rows),
            np.vstack([part.margins(query.values) for part in parts]),
            trees - unguided,
            query.depth,
            seed=int(random.integers(2**31)),
        )
        structures += xgboost_trees.random_trees(self._training.bin_ids, structures, unguided, random)
        return [
            query.iblt.encode(pack_structures(xgboost_trees.without_small_leaves(structures, self._training.bin_ids)))
        ]

    def extend(self, structures: TreeStructures) -> None:
        if not structures.is_valid(self._training.bin_ids.shape[1]):
            raise ProtocolError("a tree is malformed")
        for part in self._parts:
            part.add(structures)
        self._values = np.pad(self._values, ((0, structures.leaf_count), (0, 0)))

    def weigh_leaves(self) -> list[Array]:
        rows = self._training
        by_class = (rows.classes[:, None] == np.arange(self._values.shape[1])) * rows.sample_weight[:, None]
        return [rows.member_of.T @ by_class.astype(np.float32)]

    def add(self, query: AddTrees) -> list[Array]:
        if query.kept is not None:
            kept = np.flatnonzero(np.unpackbits(query.kept, count=self._training.member_of.shape[1]))
            for part in self._parts:
                part.member_of = part.member_of[:, kept]
        self._values = self._values if query.values is None else query.values
        self.extend(query.structures())
        losses, gradient, probs = self._gradient(self._values)
        return [
            losses,
            gradient,
            self._training.member_of.T @ cross_entropy.hess_diag(probs, self._training.sample_weight),
        ]

    def fit(self, query: FitLeaves) -> list[Array]:
        if query.free is not None:
            self._free = np.flatnonzero(np.unpackbits(query.free, count=self._values.size))
        if query.weights.size != len(self._free):
            raise ProtocolError("the leaf values do not fit the trees")
        values = self._values.copy()
        values.flat[self._free] = query.weights.ravel()
        losses, gradient, _ = self._gradient(values)
        return [losses, gradient.reshape(-1, 1)[self._free]]

    def _gradient(self, values: Array) -> tuple[Array, Array, Array]:
        training, validation = self._training, self._validation
        loss, grad, probs = cross_entropy.loss_and_grad(
            training.margins(values), training.classes, training.sample_weight
        )
        margins = validation.margins(values)
        milder, much_milder = (
            cross_entropy.loss(margins * by, validation.classes, validation.sample_weight) for by in (0.9, 0.7)
        )
        losses = np.array([loss, milder - much_milder])
        return losses, training.member_of.T @ grad, probs

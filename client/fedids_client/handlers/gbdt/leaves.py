"""A GBDT on a site's rows. Once the trees' structures are fixed, it is a linear model of the leaves' indicators."""

import numpy as np
from scipy import sparse

from fedids.model.trees.structure import TreeStructures
from fedids.types import FloatArray, IntArray, UInt8Array
from fedids_client.data.duplicates import MergedRows
from fedids_client.engine import cross_entropy
from fedids_protocol.errors import ProtocolError
from fedids_protocol.queries.gbdt import LeafGradient, LeafHessian, WithTrees

# The overconfidence is a finite difference of the validation loss between these two scales of the logits.
_MILD_SCALE = 0.9
_MILDER_SCALE = 0.7
_MISFIT = "the leaf weights do not fit the trees"


class RowsInLeaves:
    """Some rows, and the leaves that they fall in.

    Attributes:
        rows: The rows.
        indicator: Sparse (rows, leaves), with one 1 for each row and tree.
    """

    def __init__(self, rows: MergedRows) -> None:
        self.rows = rows
        self.indicator = sparse.csr_array((len(rows.classes), 0), dtype=np.float32)

    def append_trees(self, structures: TreeStructures) -> None:
        """Add a column for each of these trees' leaves."""
        leaves = structures.leaves(self.rows.bin_ids)
        ones = np.ones(leaves.size, np.float32)
        row_starts = np.arange(len(leaves) + 1, dtype=np.int32) * len(structures)
        added = sparse.csr_array((ones, leaves.ravel(), row_starts), shape=(len(leaves), structures.leaf_count))
        self.indicator = sparse.hstack([self.indicator, added], format="csr")

    def logits(self, leaf_weights: FloatArray) -> FloatArray:
        """(rows, classes) from (leaves, classes) leaf weights."""
        if len(leaf_weights) != self.indicator.shape[1]:
            raise ProtocolError(_MISFIT)
        return np.asarray(self.indicator @ leaf_weights)

    def sum_by_leaf(self, values: FloatArray) -> FloatArray:
        """(leaves, classes) from (rows, classes) values."""
        return np.asarray(self.indicator.T @ values)


class LocalGbdt:
    """One member at one site.

    Attributes:
        training: The real training rows, which alone reach a sum.
        proposal_rows: Those and any synthetic rows, which only help to propose structures.
        leaf_weights: (leaves, classes), as the coordinator last sent them.
    """

    def __init__(
        self, class_count: int, training: MergedRows, validation: MergedRows, synthetic: MergedRows | None = None
    ) -> None:
        self.training = RowsInLeaves(training)
        self.proposal_rows = [self.training] if synthetic is None else [self.training, RowsInLeaves(synthetic)]
        self.leaf_weights: FloatArray = np.zeros((0, class_count), np.float32)
        self._validation = RowsInLeaves(validation)
        self._free: IntArray = np.zeros(0, np.intp)  # Flat positions in `leaf_weights`.

    def append_trees(self, trees: WithTrees) -> None:
        """Add trees whose leaf weights are zero."""
        structures = trees.checked_structures(columns=self.training.rows.bin_ids.shape[1])
        for rows in (*self.proposal_rows, self._validation):
            rows.append_trees(structures)
        self.leaf_weights = np.pad(self.leaf_weights, ((0, structures.leaf_count), (0, 0)))

    def keep_leaves(self, packed_bits: UInt8Array) -> None:
        """Drop the leaves whose bit is 0. `leaf_weights` must then be replaced."""
        kept = np.flatnonzero(np.unpackbits(packed_bits, count=self.training.indicator.shape[1]))
        for rows in (*self.proposal_rows, self._validation):
            rows.indicator = rows.indicator[:, kept]

    def set_free(self, packed_bits: UInt8Array) -> None:
        """Choose the leaf weights that `gradient_at` is given, by one bit for each leaf and class."""
        self._free = np.flatnonzero(np.unpackbits(packed_bits, count=self.leaf_weights.size))

    def derivatives(self) -> LeafHessian:
        """The loss at `leaf_weights`, and its first and second derivatives in each of them."""
        entropy = self._training_loss(self.leaf_weights)
        hess_diag = cross_entropy.hess_diag(entropy.probs, self.training.rows.sample_weight)
        return LeafHessian(
            loss=entropy.loss,
            gradient=self.training.sum_by_leaf(entropy.logit_gradient),
            overconfidence=self._overconfidence(self.leaf_weights),
            hess_diag=self.training.sum_by_leaf(hess_diag),
        )

    def gradient_at(self, free_weights: FloatArray) -> LeafGradient:
        """The loss with these (free weights, 1) in place of the free leaf weights, and its gradient in them."""
        if free_weights.size != len(self._free):
            raise ProtocolError(_MISFIT)
        leaf_weights = self.leaf_weights.copy()
        leaf_weights.flat[self._free] = free_weights.ravel()
        entropy = self._training_loss(leaf_weights)
        gradient = self.training.sum_by_leaf(entropy.logit_gradient).reshape(-1, 1)[self._free]
        return LeafGradient(entropy.loss, gradient, self._overconfidence(leaf_weights))

    def weight_by_leaf(self) -> FloatArray:
        """(leaves, classes): the sample weight of each class's real training rows in each leaf."""
        rows = self.training.rows
        is_of_class = rows.classes[:, None] == np.arange(self.leaf_weights.shape[1])
        return self.training.sum_by_leaf((is_of_class * rows.sample_weight[:, None]).astype(np.float32))

    def _training_loss(self, leaf_weights: FloatArray) -> cross_entropy.CrossEntropy:
        rows = self.training.rows
        return cross_entropy.loss_and_gradient(self.training.logits(leaf_weights), rows.classes, rows.sample_weight)

    def _overconfidence(self, leaf_weights: FloatArray) -> float:
        rows = self._validation.rows
        logits = self._validation.logits(leaf_weights)
        mild = cross_entropy.loss(logits * _MILD_SCALE, rows.classes, rows.sample_weight)
        milder = cross_entropy.loss(logits * _MILDER_SCALE, rows.classes, rows.sample_weight)
        return mild - milder

"""The tree weights of DAPA-IWGB: each tree is scaled by its recent merit, and the weakest are pruned."""

from dataclasses import dataclass, replace

import numpy as np

from fedids.model.trees.forest import Forest
from fedids.types import BoolArray, FloatArray, IntArray
from fedids_protocol.settings import AdaptationSettings

NEW_TREE_DEPTH = 6
_EXPECTED_NEW_LEAVES = 2 ** (NEW_TREE_DEPTH - 1)  # Of one tree: half of what it could have.
_MAX_PRUNED_FRACTION = 0.1  # Of the trees, in one step.
_BASE_MERIT = 0.5  # What a tree that is never right still has, before its penalty.
_MIN_WEIGHT = 1e-12


@dataclass(frozen=True)
class WeightedForest:
    """A forest with its trees' merits, before any is removed.

    Attributes:
        forest: All the trees.
        recent_merits: (trees, window), the latest last.
        is_tree_kept: (trees,): false for those that are to be pruned.
    """

    forest: Forest
    recent_merits: FloatArray
    is_tree_kept: BoolArray

    @property
    def is_leaf_kept(self) -> BoolArray:
        return self.is_tree_kept[self.forest.structures.tree_of_leaf()]


def reweigh_and_prune(
    trees: WeightedForest, weight_by_leaf: FloatArray, settings: AdaptationSettings, max_leaves: float
) -> WeightedForest:
    """Add this step's merits, scale each tree by the change in its smoothed merit, and choose the trees to prune.

    Args:
        trees: The forest as the last step left it.
        weight_by_leaf: (leaves, classes): the sample weight of the current training rows.
        settings: The penalty for missed attacks, the pruning threshold, and the number of new trees to make room for.
        max_leaves: How large the forest may become.
    """
    forest = trees.forest
    tree_of_leaf = forest.structures.tree_of_leaf()
    merits = tree_merits(forest.leaf_weights, tree_of_leaf, weight_by_leaf, settings.penalty)
    recent_merits = np.column_stack([trees.recent_merits, merits])[:, 1:]
    tree_weights = _smoothed(recent_merits)
    scale = (tree_weights / _smoothed(trees.recent_merits)).astype(np.float32)
    scaled = replace(forest, leaf_weights=forest.leaf_weights * scale[tree_of_leaf, None])
    is_kept = _trees_to_keep(tree_weights, np.bincount(tree_of_leaf), settings, max_leaves)
    return WeightedForest(scaled, recent_merits, is_kept)


def tree_merits(
    leaf_weights: FloatArray, tree_of_leaf: IntArray, weight_by_leaf: FloatArray, penalty: float
) -> FloatArray:
    """(trees,): `(0.5 + accuracy) * penalty ** miss_rate` for each tree alone, scaled to a mean of 1.

    A tree is right about an attack where its leaf favours the row's class over benign, and about a benign row where
    its leaf favours benign over the mean class.

    Args:
        leaf_weights: (leaves, classes). The first class is benign.
        tree_of_leaf: (leaves,).
        weight_by_leaf: (leaves, classes): the rows' sample weight.
        penalty: From 0 to 1: the factor for a tree that misses every attack.
    """
    benign = leaf_weights[:, 0]
    lead = np.column_stack([benign - leaf_weights.mean(axis=1), leaf_weights[:, 1:] - benign[:, None]])
    right_by_leaf = (weight_by_leaf * (lead >= 0)).sum(axis=1)
    missed_by_leaf = (weight_by_leaf * (lead < 0))[:, 1:].sum(axis=1)

    trees = tree_of_leaf[-1] + 1  # Every row is in each tree once.
    all_weight = max(weight_by_leaf.sum() / trees, _MIN_WEIGHT)
    attack_weight = max(weight_by_leaf[:, 1:].sum() / trees, _MIN_WEIGHT)
    accuracy = np.bincount(tree_of_leaf, right_by_leaf) / all_weight
    miss_rate = np.bincount(tree_of_leaf, missed_by_leaf) / attack_weight
    merits = (_BASE_MERIT + accuracy) * penalty**miss_rate
    return np.asarray(merits / merits.mean())


def _smoothed(recent_merits: FloatArray) -> FloatArray:
    return np.asarray(recent_merits.mean(axis=1) / recent_merits.mean())


def _trees_to_keep(
    tree_weights: FloatArray, leaf_counts: IntArray, settings: AdaptationSettings, max_leaves: float
) -> BoolArray:
    """Trees below the threshold go, and then the lightest, until there is room for the new ones."""
    lightest = np.argsort(tree_weights, kind="stable")
    lightest = lightest[leaf_counts[lightest] > 1]  # A lone leaf holds the base rates.
    candidates = lightest[: int(_MAX_PRUNED_FRACTION * len(tree_weights))]

    leaves_to_free = leaf_counts.sum() + settings.trees * _EXPECTED_NEW_LEAVES - max_leaves
    freed_by_lighter = np.cumsum(leaf_counts[candidates]) - leaf_counts[candidates]
    is_pruned = (tree_weights[candidates] < settings.prune_below) | (freed_by_lighter < leaves_to_free)
    is_kept = np.ones(len(tree_weights), bool)
    is_kept[candidates[is_pruned]] = False
    return is_kept

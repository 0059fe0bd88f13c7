"""The isolation forest (Liu et al., 2008), without any site's rows at the coordinator.

The original grows each tree on a small sample of rows. Here the trees are drawn from the seed and the bins alone, the
sites count their benign rows in the leaves, and each leaf gets the path length that a sample would give on average.
"""

import numpy as np
from pydantic import PositiveInt

from fedids.features.binning import BINS
from fedids.features.schema import FeatureSchema
from fedids.model.trees.forest import Forest
from fedids.model.trees.structure import TreeStructures
from fedids.types import FloatArray, Strict
from fedids_protocol.queries.isolation_forest import CountLeaves
from fedids_server.engine.stage import Stage, ask
from fedids_server.stages.gbdt import FittedForest

_DEPTH = 10  # Deeper than the usual 8, because a split that ignores the rows often has none on one side.


class IsolationOptions(Strict):
    """The member's options in a recipe.

    Attributes:
        trees: How many are drawn.
        sample: The number of benign rows from which a row is imagined to be isolated.
    """

    trees: PositiveInt = 100
    sample: PositiveInt = 256


def isolate(feature_schema: FeatureSchema, seed: int, options: IsolationOptions) -> Stage[FittedForest]:
    """Train the member, in one round. A row's score is minus its mean path length, so higher is more anomalous."""
    structures = _random_structures(feature_schema, options.trees, np.random.default_rng(seed))
    total = yield from ask(CountLeaves(column=structures.column, threshold=structures.threshold))
    sampled_rows = total.benign_rows * options.sample * options.trees / max(1, total.benign_rows.sum())
    path_lengths = _effective_depths(structures, sampled_rows) + _remaining_depth(sampled_rows)
    scores = -path_lengths / options.trees
    leaf_weights = np.column_stack([scores, scores]).astype(np.float32)  # Vector leaves have at least two values.
    return FittedForest(Forest(structures, leaf_weights, len(feature_schema.columns)), losses=[])


def _effective_depths(structures: TreeStructures, sampled_rows: FloatArray) -> FloatArray:
    """(leaves,): the splits above each leaf, each counted by the probability that a sample has a row on its other side.

    Args:
        structures: The trees.
        sampled_rows: (leaves,): the expected rows of one sample.
    """
    trees = len(structures)
    leaf_at_slot = structures.leaf_at_slot  # A leaf above the lowest level covers several slots.
    is_first_slot = np.diff(leaf_at_slot, prepend=-1, axis=1) > 0
    rows_by_node = sampled_rows[leaf_at_slot] * is_first_slot
    depths = np.zeros(leaf_at_slot.shape)
    for height in range(_DEPTH):
        siblings = rows_by_node.reshape(trees, -1, 2)
        rows_opposite = siblings[:, :, ::-1].reshape(trees, -1)
        depths += np.repeat(1 - np.exp(-rows_opposite), 2**height, axis=1)
        rows_by_node = siblings.sum(axis=2)
    return depths[is_first_slot]


def _remaining_depth(other_rows: FloatArray) -> FloatArray:
    """The mean depth of a row among this many others in a random binary tree, which is the paper's c(n)."""
    return np.where(other_rows > 1, 2 * (np.log(other_rows + 1.5) + np.euler_gamma - 1), other_rows)


def _random_structures(feature_schema: FeatureSchema, trees: int, random: np.random.Generator) -> TreeStructures:
    """Each split falls uniformly between the values that its node can hold, so that it tends to cut off outliers."""
    columns = feature_schema.columns
    bin_values = np.array([each.midpoints if each.kind == "number" else np.arange(float(BINS)) for each in columns])
    first_bins = np.array([1 if each.kind == "number" else 0 for each in columns], np.uint8)  # Not the missing numbers.
    last_bins = np.array([each.bins - 1 for each in columns], np.uint8)

    # One level of all trees at a time. Each open node has a row here, with the range of bins that can reach it.
    tree = np.arange(trees)
    node = np.zeros(trees, int)
    low = np.tile(first_bins, (trees, 1))
    high = np.tile(last_bins, (trees, 1))
    structures = TreeStructures.blank(trees, _DEPTH)
    for _ in range(_DEPTH):
        can_split = (high > low).any(axis=1)
        tree = tree[can_split]
        node = node[can_split]
        low = low[can_split]
        high = high[can_split]
        parents = np.arange(len(tree))
        # Columns with more than one bin left get 1 added to their draw, so one of those always wins.
        column = (random.random(low.shape, np.float32) + (high > low)).argmax(axis=1)
        first = low[parents, column]
        last = high[parents, column]
        split_value = random.uniform(bin_values[column, first], bin_values[column, last])
        bins_below = 1 + (bin_values[column, 1:] <= split_value[:, None]).sum(axis=1)
        threshold = np.clip(bins_below, first + 1, last)
        structures.column[tree, node] = column
        structures.threshold[tree, node] = threshold

        # All the left children, and then all the right ones.
        tree = np.tile(tree, 2)
        node = np.concatenate([2 * node + 1, 2 * node + 2])
        low = np.tile(low, (2, 1))
        high = np.tile(high, (2, 1))
        high[parents, column] = threshold - 1
        low[len(parents) + parents, column] = threshold
    return structures

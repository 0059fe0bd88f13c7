"""The isolation forest (Liu et al., 2008): random shapes from the seed and the grid, and depths from summed counts."""

import numpy as np

from fedids.features.schema import FeatureSchema
from fedids.model.trees.forest import Forest
from fedids.model.trees.structure import TreeStructures
from fedids.types import Array
from fedids_protocol.queries.gbdt import CountLeaves
from fedids_server.engine.stage import Stage, ask
from fedids_server.stages.gbdt import FittedForest

_DEPTH = 10  # Deeper than the usual 8, because a blind cut often has no rows on one side.


def isolate(feature_schema: FeatureSchema, seed: int, trees: int = 100, sample: int = 256) -> Stage[FittedForest]:
    """A row's score is minus the mean number of cuts that would part it from a sample of so many benign rows."""
    structures = _random_structures(feature_schema, trees, np.random.default_rng(seed))
    (counts,) = yield from ask(CountLeaves(column=structures.column, threshold=structures.threshold))
    bottom = structures.leaf_at_slot
    is_first = np.diff(bottom, prepend=-1, axis=1) > 0
    sampled = counts * sample * trees / max(1, counts.sum())
    level, depths = sampled[bottom] * is_first, np.zeros(bottom.shape)
    for height in range(_DEPTH):
        pairs = level.reshape(trees, -1, 2)
        # A cut counts as often as a sample would have a row on its other side.
        depths += np.repeat(1 - np.exp(-pairs[:, :, ::-1].reshape(trees, -1)), 2**height, axis=1)
        level = pairs.sum(axis=2)
    scores = -(depths[is_first] + _mean_depth(sampled)) / trees
    return FittedForest(
        Forest(structures, np.column_stack([scores, scores]).astype(np.float32), len(feature_schema.columns)), []
    )


def _mean_depth(others: Array) -> Array:
    """Of a row among so many others in a random binary tree."""
    return np.asarray(np.where(others > 1, 2 * (np.log(others + 1.5) + np.euler_gamma - 1), others))


def _random_structures(feature_schema: FeatureSchema, trees: int, random: np.random.Generator) -> TreeStructures:
    """Each cut falls evenly between the values that its node can hold, so that it tends to part outliers."""
    count, structures = len(feature_schema.columns), TreeStructures.blank(trees, _DEPTH)
    values = np.array([c.midpoints if c.kind == "number" else np.arange(256.0) for c in feature_schema.columns])
    low = np.tile(np.array([c.kind == "number" for c in feature_schema.columns], np.uint8), (trees, 1))
    high = np.tile(np.array([c.bins - 1 for c in feature_schema.columns], np.uint8), (trees, 1))
    tree, node = np.arange(trees), np.zeros(trees, int)
    for _ in range(_DEPTH):
        is_open = (high > low).any(axis=1)
        tree, node, low, high = tree[is_open], node[is_open], low[is_open], high[is_open]
        rows, column = (
            np.arange(len(tree)),
            (random.random((len(tree), count), np.float32) + (high > low)).argmax(axis=1),
        )
        first, last = low[rows, column], high[rows, column]
        cut = random.uniform(values[column, first], values[column, last])
        threshold = np.clip(1 + (values[column, 1:] <= cut[:, None]).sum(axis=1), first + 1, last)
        structures.column[tree, node], structures.threshold[tree, node] = column, threshold
        tree, node = np.tile(tree, 2), np.concatenate([2 * node + 1, 2 * node + 2])
        low, high = np.tile(low, (2, 1)), np.tile(high, (2, 1))
        high[rows, column], low[rows + len(rows), column] = threshold - 1, threshold
    return structures

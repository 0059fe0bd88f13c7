"""Tree shapes from one site's rows."""

import json

import numpy as np
import xgboost

from fedids.features.binning import BINS
from fedids.model.trees.structure import LEAF, TreeStructures
from fedids.types import Array
from fedids_protocol.query import MIN_ROWS

_MIN_ROWS_TO_HALVE = 3 * MIN_ROWS


def grow(
    bin_ids: Array, classes: Array, weights: Array, margins: Array, trees: int, depth: int, seed: int
) -> TreeStructures:
    """Boost on from the global model's margins, so that the trees go where it errs."""
    rows = xgboost.QuantileDMatrix(bin_ids, classes, weight=weights, base_margin=margins, max_bin=BINS, nthread=1)
    options = {
        "objective": "multi:softprob",
        "num_class": margins.shape[1],
        "multi_strategy": "multi_output_tree",
        "max_depth": depth,
        "max_bin": BINS,
        "eta": 0.15,
        "min_child_weight": 0,
        "lambda": 0.3,
        "colsample_bynode": 0.7,
        "seed": seed,
        "nthread": 1,
    }
    model = json.loads(xgboost.train(options, rows, trees).save_raw("json"))
    return TreeStructures.from_xgboost(model["learner"]["gradient_booster"]["model"]["trees"], depth)[0]


def random_trees(bin_ids: Array, like: TreeStructures, trees: int, random: np.random.Generator) -> TreeStructures:
    """Trees that cut the rows near their middle, on the columns that `like` uses.

    They ignore the labels, so they also serve to tell apart classes that this site has never seen.
    """
    used = like.column[like.column != LEAF]
    structures = TreeStructures.blank(trees, like.depth)
    pending = [(tree, 0, np.arange(len(bin_ids))) for tree in range(trees) if len(used)]
    while pending:
        tree, node, rows = pending.pop()
        if node >= structures.column.shape[1] or len(rows) < _MIN_ROWS_TO_HALVE:
            continue
        column = random.choice(used)
        values = bin_ids[rows, column]
        ordered = np.sort(values, kind="stable")
        threshold = max(int(ordered[int(random.uniform(0.25, 0.75) * len(rows))]), int(ordered[0]) + 1)
        if threshold <= ordered[-1]:
            structures.column[tree, node], structures.threshold[tree, node] = column, threshold
            pending += [(tree, 2 * node + 1, rows[values < threshold]), (tree, 2 * node + 2, rows[values >= threshold])]
    return structures


def without_small_leaves(structures: TreeStructures, real_bins: Array) -> TreeStructures:
    """Where a split leaves too few real rows on one side, the other side takes its place."""
    pruned = TreeStructures.blank(len(structures), structures.depth)
    for tree, (column, threshold) in enumerate(zip(structures.column, structures.threshold, strict=True)):
        pending = [(0, 0, np.arange(len(real_bins)))]
        while pending:
            node, place, rows = pending.pop()
            if node >= len(column) or column[node] == LEAF:
                continue
            goes_right = real_bins[rows, column[node]] >= threshold[node]
            left, right = rows[~goes_right], rows[goes_right]
            if min(len(left), len(right)) < MIN_ROWS:
                pending.append((2 * node + 1 + (len(right) > len(left)), place, rows))
                continue
            pruned.column[tree, place], pruned.threshold[tree, place] = column[node], threshold[node]
            pending += [(2 * node + 1, 2 * place + 1, left), (2 * node + 2, 2 * place + 2, right)]
    useful = pruned.column[:, 0] != LEAF
    return TreeStructures(pruned.column[useful], pruned.threshold[useful])

"""Tree shapes from one site's rows."""

import json

import numpy as np
import xgboost

from fedids.base import Array
from fedids.columns import CODES
from fedids.shapes import LEAF, Shapes
from fedids_protocol.questions.base import MIN_ROWS

_LEAST_ROWS_TO_HALVE = 3 * MIN_ROWS


def grow(codes: Array, classes: Array, weights: Array, margins: Array, trees: int, depth: int, seed: int) -> Shapes:
    """Boost on from the global model's margins, so that the trees go where it errs."""
    rows = xgboost.QuantileDMatrix(codes, classes, weight=weights, base_margin=margins, max_bin=CODES, nthread=1)
    options = {
        "objective": "multi:softprob",
        "num_class": margins.shape[1],
        "multi_strategy": "multi_output_tree",
        "max_depth": depth,
        "max_bin": CODES,
        "eta": 0.15,
        "min_child_weight": 0,
        "lambda": 0.3,
        "colsample_bynode": 0.7,
        "seed": seed,
        "nthread": 1,
    }
    model = json.loads(xgboost.train(options, rows, trees).save_raw("json"))
    return Shapes.from_xgboost(model["learner"]["gradient_booster"]["model"]["trees"], depth)[0]


def random_trees(codes: Array, like: Shapes, trees: int, random: np.random.Generator) -> Shapes:
    """Trees that cut the rows near their middle, on the columns that `like` uses.

    They ignore the labels, so they also serve to tell apart classes that this site has never seen.
    """
    used = like.column[like.column != LEAF]
    shapes = Shapes.blank(trees, like.depth)
    pending = [(tree, 0, np.arange(len(codes))) for tree in range(trees) if len(used)]
    while pending:
        tree, node, rows = pending.pop()
        if node >= shapes.column.shape[1] or len(rows) < _LEAST_ROWS_TO_HALVE:
            continue
        column = random.choice(used)
        values = codes[rows, column]
        ordered = np.sort(values, kind="stable")
        threshold = max(int(ordered[int(random.uniform(0.25, 0.75) * len(rows))]), int(ordered[0]) + 1)
        if threshold <= ordered[-1]:
            shapes.column[tree, node], shapes.threshold[tree, node] = column, threshold
            pending += [(tree, 2 * node + 1, rows[values < threshold]), (tree, 2 * node + 2, rows[values >= threshold])]
    return shapes


def without_small_leaves(shapes: Shapes, real_codes: Array) -> Shapes:
    """Where a split leaves too few real rows on one side, the other side takes its place."""
    pruned = Shapes.blank(len(shapes), shapes.depth)
    for tree, (column, threshold) in enumerate(zip(shapes.column, shapes.threshold, strict=True)):
        pending = [(0, 0, np.arange(len(real_codes)))]
        while pending:
            node, place, rows = pending.pop()
            if node >= len(column) or column[node] == LEAF:
                continue
            goes_right = real_codes[rows, column[node]] >= threshold[node]
            left, right = rows[~goes_right], rows[goes_right]
            if min(len(left), len(right)) < MIN_ROWS:
                pending.append((2 * node + 1 + (len(right) > len(left)), place, rows))
                continue
            pruned.column[tree, place], pruned.threshold[tree, place] = column[node], threshold[node]
            pending += [(2 * node + 1, 2 * place + 1, left), (2 * node + 2, 2 * place + 2, right)]
    useful = pruned.column[:, 0] != LEAF
    return Shapes(pruned.column[useful], pruned.threshold[useful])

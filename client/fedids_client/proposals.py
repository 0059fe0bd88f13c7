"""Tree shapes that XGBoost grows on one site's rows."""

import json

import numpy as np
import xgboost

from fedids.base import Array
from fedids.shapes import LEAF, Shapes
from fedids.space import CODES
from fedids_protocol.questions.base import MIN_ROWS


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

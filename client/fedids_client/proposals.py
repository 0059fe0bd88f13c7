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
        "eta": 0.3,
        "min_child_weight": 0.01,
        "colsample_bynode": 0.5,
        "seed": seed,
        "nthread": 1,
    }
    model = json.loads(xgboost.train(options, rows, trees).save_raw("json"))
    return Shapes.from_xgboost(model["learner"]["gradient_booster"]["model"]["trees"], depth)[0]


def without_small_leaves(shapes: Shapes, real_codes: Array) -> Shapes:
    """Drop each split that leaves too few real rows on a side, and the trees that then have none."""
    column, threshold = shapes.column.copy(), shapes.threshold.copy()
    at_bottom = np.array([np.bincount(ends, minlength=2**shapes.depth) for ends in shapes.bottoms(real_codes)])
    reached = np.ones((len(shapes), 1), bool)
    for level in range(shapes.depth):
        nodes = slice(2**level - 1, 2 ** (level + 1) - 1)
        sides = at_bottom.reshape(len(shapes), 2**level, 2, -1).sum(axis=3)
        splits = reached & (column[:, nodes] != LEAF) & (sides.min(axis=2) >= MIN_ROWS)
        column[:, nodes][~splits], threshold[:, nodes][~splits] = LEAF, 0
        reached = np.repeat(splits, 2, axis=1)
    useful = column[:, 0] != LEAF
    return Shapes(column[useful], threshold[useful])

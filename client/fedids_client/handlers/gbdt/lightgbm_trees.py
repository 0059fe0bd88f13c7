"""Tree shapes from one site's rows, grown leaf by leaf with LightGBM."""

import math
from typing import Any

import numpy as np

from fedids.model.trees.structure import TreeStructures
from fedids.types import Array


def grow(
    bin_ids: Array, classes: Array, weights: Array, margins: Array, trees: int, depth: int, seed: int
) -> TreeStructures:
    """LightGBM grows one tree for each class in each round. Those that gain most are proposed."""
    import lightgbm  # Only some recipes need it.

    options = {
        "objective": "multiclass",
        "num_class": margins.shape[1],
        "num_leaves": 63,
        "max_depth": depth,
        "learning_rate": 0.15,
        "min_data_in_leaf": 5,
        "min_data_in_bin": 1,
        "lambda_l2": 0.3,
        "feature_fraction_bynode": 0.7,
        "seed": seed,
        "num_threads": 1,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }
    rows = lightgbm.Dataset(bin_ids.astype(np.float32), classes, weight=weights, init_score=margins.astype(np.float64))
    rounds = math.ceil(trees / max(1, len(np.unique(classes)) - 1))
    roots = [tree["tree_structure"] for tree in lightgbm.train(options, rows, rounds).dump_model()["tree_info"]]
    chosen = sorted(roots, key=_gain, reverse=True)[:trees]
    structures = TreeStructures.blank(len(chosen), depth)
    pending = [(tree, 0, root) for tree, root in enumerate(chosen)]
    while pending:
        tree, place, node = pending.pop()
        if "split_feature" in node:
            structures.column[tree, place] = node["split_feature"]
            structures.threshold[tree, place] = min(255, math.floor(node["threshold"]) + 1)
            pending += [(tree, 2 * place + 1, node["left_child"]), (tree, 2 * place + 2, node["right_child"])]
    return structures


def _gain(node: dict[str, Any]) -> float:
    if "split_gain" not in node:
        return 0.0
    return float(node["split_gain"] + _gain(node["left_child"]) + _gain(node["right_child"]))

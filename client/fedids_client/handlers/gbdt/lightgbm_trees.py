"""Tree structures from one site's rows, grown leaf by leaf with LightGBM."""

import math
from typing import Any

import numpy as np

from fedids.features.binning import BINS
from fedids.model.trees.structure import TreeStructures
from fedids_client.handlers.gbdt.boosting_rows import (
    COLUMNS_PER_SPLIT,
    L2_PENALTY,
    LEARNING_RATE,
    THREADS,
    BoostingRows,
)

_Node = dict[str, Any]  # As in LightGBM's `dump_model`.


def grow(rows: BoostingRows, trees: int, depth: int, seed: int) -> TreeStructures:
    """Boost, and keep this many trees with the highest gain, since LightGBM grows one for each class in each round."""
    import lightgbm  # Only some recipes need it.

    options = {
        "objective": "multiclass",
        "num_class": rows.logits.shape[1],
        "num_leaves": 63,
        "max_depth": depth,
        "learning_rate": LEARNING_RATE,
        "min_data_in_leaf": 5,
        "min_data_in_bin": 1,
        "lambda_l2": L2_PENALTY,
        "feature_fraction_bynode": COLUMNS_PER_SPLIT,
        "seed": seed,
        "num_threads": THREADS,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }
    dataset = lightgbm.Dataset(
        rows.bin_ids.astype(np.float32),
        rows.classes,
        weight=rows.sample_weight,
        init_score=rows.logits.astype(np.float64),
    )
    useful_trees_per_round = max(1, len(np.unique(rows.classes)) - 1)
    booster = lightgbm.train(options, dataset, math.ceil(trees / useful_trees_per_round))
    roots = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
    return _as_structures(sorted(roots, key=_total_gain, reverse=True)[:trees], depth)


def _total_gain(node: _Node) -> float:
    if "split_gain" not in node:
        return 0.0
    return float(node["split_gain"] + _total_gain(node["left_child"]) + _total_gain(node["right_child"]))


def _as_structures(roots: list[_Node], depth: int) -> TreeStructures:
    structures = TreeStructures.blank(len(roots), depth)
    pending = [(tree, 0, root) for tree, root in enumerate(roots)]
    while pending:
        tree, position, node = pending.pop()
        if "split_feature" in node:
            structures.column[tree, position] = node["split_feature"]
            # LightGBM goes right above its threshold, and these structures from theirs up.
            structures.threshold[tree, position] = min(BINS - 1, math.floor(node["threshold"]) + 1)
            pending.append((tree, 2 * position + 1, node["left_child"]))
            pending.append((tree, 2 * position + 2, node["right_child"]))
    return structures

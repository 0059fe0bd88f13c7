"""Tree structures from one site's rows, grown level by level with XGBoost."""

import json

import xgboost

from fedids.features.binning import BINS
from fedids.model.trees.structure import TreeStructures
from fedids_client.handlers.gbdt.boosting_rows import (
    COLUMNS_PER_SPLIT,
    L2_PENALTY,
    LEARNING_RATE,
    THREADS,
    BoostingRows,
)


def grow(rows: BoostingRows, trees: int, depth: int, seed: int) -> TreeStructures:
    """Boost for this many rounds, each of which grows one tree for all classes."""
    matrix = xgboost.QuantileDMatrix(
        rows.bin_ids, rows.classes, weight=rows.sample_weight, base_margin=rows.logits, max_bin=BINS, nthread=THREADS
    )
    options = {
        "objective": "multi:softprob",
        "num_class": rows.logits.shape[1],
        "multi_strategy": "multi_output_tree",
        "max_depth": depth,
        "max_bin": BINS,
        "eta": LEARNING_RATE,
        "min_child_weight": 0,
        "lambda": L2_PENALTY,
        "colsample_bynode": COLUMNS_PER_SPLIT,
        "seed": seed,
        "nthread": THREADS,
    }
    model = json.loads(xgboost.train(options, matrix, trees).save_raw("json"))
    structures, _ = TreeStructures.from_xgboost(model["learner"]["gradient_booster"]["model"]["trees"], depth)
    return structures

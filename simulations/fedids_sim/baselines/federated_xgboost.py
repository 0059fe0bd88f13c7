"""The two usual ways to federate XGBoost, in which each site grows whole trees on its own rows."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import xgboost

from fedids.evaluation.metrics import ClassificationMetrics
from fedids.types import BoolArray
from fedids_sim.baselines.learners import XGBOOST_ITERATIONS, XGBOOST_OPTIONS
from fedids_sim.baselines.pool import Pool

_BAGGING_ROUNDS = 30
_BAGGING_LEARNING_RATE = 0.5  # Of all sites' trees together.


class _SiteMatrix(NamedTuple):
    rows: BoolArray  # (rows of the pool,)
    matrix: xgboost.DMatrix


def cyclic(pool: Pool) -> ClassificationMetrics:
    """The sites take turns, and each adds one boosting iteration to the shared model."""
    sites = _site_matrices(pool)
    rounds = ([sites[turn % len(sites)]] for turn in range(XGBOOST_ITERATIONS))
    return _boost(pool, rounds, XGBOOST_OPTIONS)


def bagging(pool: Pool) -> ClassificationMetrics:
    """In each round, every site boosts once from the shared model, and all their trees are added to it."""
    sites = _site_matrices(pool)
    rounds = (sites for _ in range(_BAGGING_ROUNDS))
    return _boost(pool, rounds, XGBOOST_OPTIONS | {"eta": _BAGGING_LEARNING_RATE / len(sites)})


def _site_matrices(pool: Pool) -> list[_SiteMatrix]:
    return [
        _SiteMatrix(rows, pool.xgboost_matrix(rows, pool.classes[rows])) for rows in pool.site_masks() if rows.any()
    ]


def _boost(pool: Pool, rounds: Iterable[Sequence[_SiteMatrix]], options: dict[str, object]) -> ClassificationMetrics:
    """`rounds` gives the sites that take part in each. The shared model is kept only as its logits for every row."""
    options = options | {"num_class": len(pool.class_names)}
    logits = np.zeros((len(pool.values), len(pool.class_names)), np.float32)
    for sites in rounds:
        boosters = []
        for site in sites:
            site.matrix.set_base_margin(logits[site.rows])
            boosters.append(xgboost.train(options, site.matrix, num_boost_round=1))
        for booster in boosters:
            logits = booster.inplace_predict(pool.values, predict_type="margin", base_margin=logits)
    return pool.evaluate(logits[pool.is_test].astype(np.float64))

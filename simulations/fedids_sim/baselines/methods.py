"""The baselines of `fedids compare`, by name, and the two that every simulation reports."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from fedids.evaluation.metrics import ClassificationMetrics
from fedids.types import BoolArray
from fedids_sim.baselines import federated_xgboost, learners
from fedids_sim.baselines.learners import Learner, fit_and_predict, xgboost_logits
from fedids_sim.baselines.pool import Pool
from fedids_sim.runtime.federation import site_workers


class Alone(NamedTuple):
    """How XGBoost does when it is trained on one site's rows: on all sites' test rows, and on that site's."""

    on_all_rows: ClassificationMetrics
    on_own_rows: ClassificationMetrics


class AloneAndPooled(NamedTuple):
    """What a federation should beat, and what it should come close to. A model without training rows is None.

    Attributes:
        alone: For each site.
        pooled: XGBoost on all sites' rows.
    """

    alone: list[Alone | None]
    pooled: ClassificationMetrics | None


def alone_and_pooled(pool: Pool) -> AloneAndPooled:
    """Train XGBoost at each site alone, and on the pooled rows, in parallel."""

    def train_alone(site: int, rows: BoolArray) -> Alone | None:
        if not rows.any():
            return None
        logits = fit_and_predict(pool, xgboost_logits, rows)
        return Alone(on_all_rows=pool.evaluate(logits), on_own_rows=pool.evaluate(logits, site))

    with site_workers() as workers:
        pooled = workers.submit(fit_and_evaluate, pool, xgboost_logits, pool.is_training)
        alone = [workers.submit(train_alone, site, rows) for site, rows in enumerate(pool.site_masks())]
    return AloneAndPooled([future.result() for future in alone], pooled.result())


def fit_and_evaluate(pool: Pool, learner: Learner, rows: BoolArray) -> ClassificationMetrics | None:
    """Train on the rows of this mask, and measure on all test rows. None if the mask is empty."""
    return pool.evaluate(fit_and_predict(pool, learner, rows)) if rows.any() else None


def _each_site_alone(pool: Pool) -> list[ClassificationMetrics | None]:
    return [fit_and_evaluate(pool, xgboost_logits, rows) for rows in pool.site_masks()]


def _pooled(learner: Learner, pool: Pool) -> list[ClassificationMetrics | None]:
    return [fit_and_evaluate(pool, learner, pool.is_training)]


# A baseline gives the figures of each model that it trains: one for each site if they are alone, and otherwise one.
BASELINES: dict[str, Callable[[Pool], list[ClassificationMetrics | None]]] = {
    "alone": _each_site_alone,
    "bagging": lambda pool: [federated_xgboost.bagging(pool)],
    "cyclic": lambda pool: [federated_xgboost.cyclic(pool)],
    "pooled-xgboost": partial(_pooled, xgboost_logits),
    "pooled-lightgbm": partial(_pooled, learners.lightgbm_logits),
    "pooled-random-forest": partial(_pooled, learners.random_forest_logits),
    "pooled-decision-tree": partial(_pooled, learners.decision_tree_logits),
    "pooled-svm": partial(_pooled, learners.svm_logits),
}

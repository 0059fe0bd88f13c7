"""What the federation is compared with: each site alone, trees chained across sites, and models on the pooled rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import xgboost

from fedids.evaluation import metrics
from fedids.evaluation.metrics import ClassificationMetrics
from fedids.features.schema import FeatureSchema
from fedids.model.ensemble import log_softmax
from fedids.model.fusion import attack_log_odds
from fedids.model.thresholds import score_histogram
from fedids.parsing import cells
from fedids.types import Array
from fedids_client.data.splits import SiteRows
from fedids_client.dispatch import Site
from fedids_protocol.queries.begin import Split
from fedids_sim.runtime.federation import site_workers

_OPTIONS = {"objective": "multi:softprob", "max_depth": 8, "eta": 0.15, "nthread": 1}
_ROUNDS = 100
_BAGGING_ROUNDS = 30
_MAX_SVM_ROWS = 10_000  # Its time grows with their square.
_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Pool:
    """All sites' rows in the federation's columns, with numbers as they were and not on its grid."""

    feature_schema: FeatureSchema
    names: list[str]
    values: Array
    bin_ids: Array
    classes: Array
    owner: Array
    is_learnable: Array
    is_test: Array
    seed: int

    @classmethod
    def of(cls, sites: list[tuple[Site, SiteRows]]) -> Self:
        global_schema, parts = sites[0][1].global_schema, np.concatenate([rows.splits for _, rows in sites])
        return cls(
            feature_schema=global_schema.feature_schema,
            names=global_schema.classes,
            values=np.vstack([_own_values(*site) for site in sites]),
            bin_ids=np.vstack([rows.everything.rows.bin_ids for _, rows in sites]),
            classes=np.concatenate([rows.everything.classes for _, rows in sites]),
            owner=np.repeat(np.arange(len(sites)), [len(rows.splits) for _, rows in sites]),
            is_learnable=np.isin(parts, [Split.TRAINING, Split.VALIDATION]),
            is_test=parts == Split.TEST,
            seed=sites[0][1].settings.seed,
        )

    def each_site(self) -> list[Array]:
        return [self.is_learnable & (self.owner == at) for at in range(self.owner.max() + 1)]

    def judged(self, logits: Array, site: int | None = None) -> ClassificationMetrics:
        """From the logits of all test rows: the figures on them all, or on one site's."""
        chosen = slice(None) if site is None else self.owner[self.is_test] == site
        truth, logits = self.classes[self.is_test][chosen], logits[chosen]
        scores = attack_log_odds(log_softmax(logits))
        histograms = np.array([score_histogram(scores[truth == 0]), score_histogram(scores[truth > 0])])
        return metrics.classification_metrics(
            metrics.confusion_matrix(truth, logits.argmax(axis=1), len(self.names)), histograms, self.names
        )

    def matrix(self, rows: Array, labels: Array) -> xgboost.DMatrix:
        kinds = ["c" if column.kind == "category" else "q" for column in self.feature_schema.columns]
        return xgboost.QuantileDMatrix(
            self.values[rows], labels, weight=_weights(labels), feature_types=kinds, enable_categorical=True, nthread=1
        )


Learner = Callable[[Pool, Array, Array], Array]  # From some rows and their classes to the test rows' logits.


@dataclass(frozen=True)
class Alone:
    """XGBoost trained on one site's rows."""

    on_all_rows: ClassificationMetrics
    on_own_rows: ClassificationMetrics


def trained(pool: Pool, learner: Learner, rows: Array) -> ClassificationMetrics | None:
    return pool.judged(_test_logits(pool, learner, rows)) if rows.any() else None


def alone_and_pooled(pool: Pool) -> tuple[list[Alone | None], ClassificationMetrics | None]:
    """A site without labelled rows has no model of its own."""

    def alone(site: int, rows: Array) -> Alone | None:
        if not rows.any():
            return None
        logits = _test_logits(pool, boosted, rows)
        return Alone(on_all_rows=pool.judged(logits), on_own_rows=pool.judged(logits, site))

    with site_workers() as workers:
        pooled = workers.submit(trained, pool, boosted, pool.is_learnable)
        each = [workers.submit(alone, site, rows) for site, rows in enumerate(pool.each_site())]
    return [future.result() for future in each], pooled.result()


def _test_logits(pool: Pool, learner: Learner, rows: Array) -> Array:
    """The learner knows only the classes that these rows have."""
    seen, labels = np.unique(pool.classes[rows], return_inverse=True)
    logits = np.full((pool.is_test.sum(), len(pool.names)), -1e3)
    logits[:, seen] = learner(pool, rows, labels) if len(seen) > 1 else 0
    return logits


def boosted(pool: Pool, rows: Array, labels: Array) -> Array:
    booster = xgboost.train(_OPTIONS | {"num_class": labels.max() + 1}, pool.matrix(rows, labels), _ROUNDS)
    return np.asarray(booster.inplace_predict(pool.values[pool.is_test], predict_type="margin"))


def chained(pool: Pool, *, in_turn: bool) -> ClassificationMetrics:
    """Each site boosts on from the shared model: one after another (cyclic), or all at once (bagging)."""
    sites = [(rows, pool.matrix(rows, pool.classes[rows])) for rows in pool.each_site() if rows.any()]
    margins = np.zeros((len(pool.values), len(pool.names)), np.float32)
    options = _OPTIONS | {"num_class": len(pool.names)} | ({} if in_turn else {"eta": 0.5 / len(sites)})
    for turn in range(_ROUNDS if in_turn else _BAGGING_ROUNDS):
        boosters = []
        for rows, matrix in [sites[turn % len(sites)]] if in_turn else sites:
            matrix.set_base_margin(margins[rows])
            boosters.append(xgboost.train(options, matrix, 1))
        for booster in boosters:
            margins = booster.inplace_predict(pool.values, predict_type="margin", base_margin=margins)
    return pool.judged(margins[pool.is_test].astype(np.float64))


def _fitted(model: Any, pool: Pool, rows: Array, labels: Array) -> Array:
    model.set_params(random_state=pool.seed).fit(pool.values[rows], labels, sample_weight=_weights(labels))
    return np.asarray(np.log(model.predict_proba(pool.values[pool.is_test]) + 1e-9))


def _lightgbm(pool: Pool, rows: Array, labels: Array) -> Array:
    from lightgbm import LGBMClassifier

    # Without these two, its leaves for small classes blow up.
    return _fitted(LGBMClassifier(n_jobs=1, verbosity=-1, reg_lambda=1, min_child_weight=0.1), pool, rows, labels)


def _random_forest(pool: Pool, rows: Array, labels: Array) -> Array:
    from sklearn.ensemble import RandomForestClassifier

    return _fitted(RandomForestClassifier(), pool, rows, labels)


def _decision_tree(pool: Pool, rows: Array, labels: Array) -> Array:
    from sklearn.tree import DecisionTreeClassifier

    return _fitted(DecisionTreeClassifier(min_samples_leaf=2), pool, rows, labels)


def _svm(pool: Pool, rows: Array, labels: Array) -> Array:
    from sklearn.svm import SVC

    order = np.random.default_rng(pool.seed).permutation(len(labels))
    some = np.union1d(order[:_MAX_SVM_ROWS], np.unique(labels, return_index=True)[1])
    inputs = pool.feature_schema.dense(pool.bin_ids[rows][some])
    model = SVC(C=10).fit(inputs, labels[some], sample_weight=_weights(labels[some]))
    decisions = model.decision_function(pool.feature_schema.dense(pool.bin_ids[pool.is_test]))
    return np.asarray(decisions if decisions.ndim > 1 else np.column_stack([np.zeros(len(decisions)), decisions]))


def _pooled(learner: Learner, pool: Pool) -> list[ClassificationMetrics | None]:
    return [trained(pool, learner, pool.is_learnable)]


BASELINES: dict[str, Callable[[Pool], list[ClassificationMetrics | None]]] = {
    "alone": lambda pool: [trained(pool, boosted, rows) for rows in pool.each_site()],
    "bagging": lambda pool: [chained(pool, in_turn=False)],
    "cyclic": lambda pool: [chained(pool, in_turn=True)],
    "pooled-xgboost": partial(_pooled, boosted),
    "pooled-lightgbm": partial(_pooled, _lightgbm),
    "pooled-random-forest": partial(_pooled, _random_forest),
    "pooled-decision-tree": partial(_pooled, _decision_tree),
    "pooled-svm": partial(_pooled, _svm),
}


def _weights(labels: Array) -> Array:
    weights = np.bincount(labels)[labels] ** -0.5
    return np.asarray(weights / weights.mean())


def _own_values(site: Site, rows: SiteRows) -> Array:
    values = rows.everything.rows.bin_ids.astype(np.float32)
    for position, column in enumerate(rows.global_schema.feature_schema.columns):
        if column.kind == "number":
            numbers = cells.numbers(site.records.inputs.columns[column.name], column.name)
            values[:, position] = np.clip(numbers, -_LARGEST / 1e9, _LARGEST / 1e9)  # scikit-learn adds them up.
    return values

"""Ordinary classifiers, trained on some rows of a pool.

Each learner takes the pool, a mask of the rows to train on, and those rows' labels, which run from 0 with none missing.
It returns the logits of the pool's test rows, shape (test rows, labels).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import xgboost

from fedids.types import BoolArray, Float64Array, FloatArray, IntArray
from fedids_sim.baselines.pool import Pool, sample_weights

Learner = Callable[[Pool, BoolArray, IntArray], FloatArray]

XGBOOST_OPTIONS = {"objective": "multi:softprob", "max_depth": 8, "eta": 0.15, "nthread": 1}
XGBOOST_ITERATIONS = 100
_MAX_SVM_ROWS = 10_000  # Its time grows with their square.
_UNSEEN_CLASS_LOGIT = -1e3
_MIN_PROB = 1e-9


def fit_and_predict(pool: Pool, learner: Learner, rows: BoolArray) -> Float64Array:
    """Train on some rows, which need not have every class.

    Returns:
        The test rows' logits, shape (test rows, classes). A class that the learner never saw is never predicted.
    """
    seen_classes, labels = np.unique(pool.classes[rows], return_inverse=True)
    logits = np.full((pool.is_test.sum(), len(pool.class_names)), _UNSEEN_CLASS_LOGIT)
    logits[:, seen_classes] = learner(pool, rows, labels) if len(seen_classes) > 1 else 0
    return logits


def xgboost_logits(pool: Pool, rows: BoolArray, labels: IntArray) -> FloatArray:
    """XGBoost, with trees of depth 8."""
    options = XGBOOST_OPTIONS | {"num_class": labels.max() + 1}
    booster = xgboost.train(options, pool.xgboost_matrix(rows, labels), XGBOOST_ITERATIONS)
    return np.asarray(booster.inplace_predict(pool.values[pool.is_test], predict_type="margin"))


def lightgbm_logits(pool: Pool, rows: BoolArray, labels: IntArray) -> FloatArray:
    """LightGBM, with its defaults but for some regularisation."""
    from lightgbm import LGBMClassifier

    # Without the last two, its leaf weights for small classes diverge.
    classifier = LGBMClassifier(n_jobs=1, verbosity=-1, reg_lambda=1, min_child_weight=0.1)
    return _log_probs(classifier, pool, rows, labels)


def random_forest_logits(pool: Pool, rows: BoolArray, labels: IntArray) -> FloatArray:
    """A random forest, with scikit-learn's defaults."""
    from sklearn.ensemble import RandomForestClassifier

    return _log_probs(RandomForestClassifier(), pool, rows, labels)


def decision_tree_logits(pool: Pool, rows: BoolArray, labels: IntArray) -> FloatArray:
    """A single tree, with at least two rows in a leaf."""
    from sklearn.tree import DecisionTreeClassifier

    return _log_probs(DecisionTreeClassifier(min_samples_leaf=2), pool, rows, labels)


def svm_logits(pool: Pool, rows: BoolArray, labels: IntArray) -> FloatArray:
    """An SVM with an RBF kernel, on the networks' scaled inputs. Its decision values stand in for logits."""
    from sklearn.svm import SVC

    shuffled = np.random.default_rng(pool.seed).permutation(len(labels))
    _, first_of_each_class = np.unique(labels, return_index=True)
    sample = np.union1d(shuffled[:_MAX_SVM_ROWS], first_of_each_class)
    inputs = pool.feature_schema.dense(pool.bin_ids[rows][sample])
    classifier = SVC(C=10).fit(inputs, labels[sample], sample_weight=sample_weights(labels[sample]))
    return as_logits(classifier.decision_function(pool.feature_schema.dense(pool.bin_ids[pool.is_test])))


def as_logits(decision_values: FloatArray) -> FloatArray:
    """Give scikit-learn's decision values the shape (rows, labels). With two labels, it gives only the second's."""
    if decision_values.ndim > 1:
        return decision_values
    return np.column_stack([np.zeros(len(decision_values)), decision_values])


def _log_probs(classifier: Any, pool: Pool, rows: BoolArray, labels: IntArray) -> FloatArray:
    """Train any classifier that has scikit-learn's interface."""
    classifier.set_params(random_state=pool.seed)
    classifier.fit(pool.values[rows], labels, sample_weight=sample_weights(labels))
    return np.asarray(np.log(classifier.predict_proba(pool.values[pool.is_test]) + _MIN_PROB))

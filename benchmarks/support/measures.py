"""Small calculations that several benchmarks need."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import beta

from fedids.model.ensemble import log_softmax
from fedids.model.fusion import attack_log_odds
from fedids.records import Records
from fedids.types import BoolArray, FloatArray
from fedids_sim.baselines.learners import xgboost_logits
from fedids_sim.baselines.pool import Pool


def caught_at_1_percent(scores: FloatArray, is_attack: BoolArray) -> float:
    """The fraction of attacks that score higher than 99% of benign rows. Both arrays have shape (rows,)."""
    return float(np.mean(scores[is_attack] > np.quantile(scores[~is_attack], 0.99)))


def false_alarm_lower_bound(false_alarms: int, benign_rows: int) -> float:
    """The one-sided 95% Clopper-Pearson bound on the rate of false alarms."""
    if not false_alarms:
        return 0.0
    return float(beta.ppf(0.05, false_alarms, benign_rows - false_alarms + 1))


def pooled_xgboost_scores(pool: Pool) -> FloatArray:
    """Train XGBoost on the pooled rows, and give each test row's log-odds of an attack, shape (test rows,)."""
    _, labels = np.unique(pool.classes[pool.is_training], return_inverse=True)
    logits = xgboost_logits(pool, pool.is_training, labels)
    return attack_log_odds(log_softmax(logits.astype(np.float64)))


def class_names(records: Records) -> NDArray[np.str_]:
    """Each row's class, as its file spells it, shape (rows,). Every row must have a label."""
    names = np.array([label.spelling for label in records.labels.distinct])
    return np.asarray(names[records.labels.index])

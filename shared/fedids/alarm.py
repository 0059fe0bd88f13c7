"""Where alerts begin."""

from typing import Self

import numpy as np
from pydantic import Field
from scipy.special import pdtr

from fedids.base import Array, Strict
from fedids.fusion import MAX_LOG_ODDS

# Scores are counted in cells that include their upper edge, as an alert needs a score above the threshold.
SCORE_EDGES = np.linspace(-MAX_LOG_ODDS, MAX_LOG_ODDS, 3001)
_ANOMALY_SHARE = 0.1
_RISK_OF_TWICE = 0.01
_TAIL_ROWS = 20
_LEEWAY = 10  # Times the budget.


class Alarm(Strict):
    """Where the fused log-odds and the anomaly members each use up their share of the alarm budget."""

    budget: float = Field(gt=0, lt=1)
    log_odds: float = Field(ge=-MAX_LOG_ODDS, le=MAX_LOG_ODDS)
    anomaly: float = MAX_LOG_ODDS  # At the most, anomaly members raise no alert of their own.
    least_log_odds: float = MAX_LOG_ODDS  # How far down a site may move on rows that it cannot vouch for.

    @classmethod
    def within(cls, budget: float, log_odds: Array, anomaly: Array | None) -> Self:
        """From histograms of benign rows' scores."""
        if log_odds.sum() < 2:
            return cls(budget=budget, log_odds=0)
        least = threshold(log_odds, min(0.5, _LEEWAY * budget))
        if anomaly is None:
            return cls(budget=budget, log_odds=threshold(log_odds, budget), least_log_odds=least)
        return cls(
            budget=budget,
            log_odds=threshold(log_odds, budget * (1 - _ANOMALY_SHARE)),
            anomaly=threshold(anomaly, budget * _ANOMALY_SHARE),
            least_log_odds=least,
        )

    @property
    def threshold(self) -> float:
        return float(_chance(np.array(self.log_odds)))

    def suspicion(self, log_odds: Array, anomaly: Array) -> Array:
        """Log-odds, lifted past the threshold by as much as the anomaly score passes its own."""
        excess = anomaly - self.anomaly
        return np.where(excess > 0, np.maximum(log_odds, self.log_odds + excess), log_odds)

    def scores(self, log_odds: Array, anomaly: Array) -> Array:
        return _chance(self.suspicion(log_odds, anomaly))


def score_histogram(scores: Array) -> Array:
    return np.bincount(np.searchsorted(SCORE_EDGES[:-1], scores), minlength=len(SCORE_EDGES))


def highest(histogram: Array, rank: float | Array) -> Array:
    return np.asarray(SCORE_EDGES[::-1][np.searchsorted(np.cumsum(histogram[::-1]), rank)])


def threshold(histogram: Array, share: float) -> float:
    """A score that at most this share of new benign rows should pass."""
    rows = int(histogram.sum())
    # A new row passes the k-th highest of n with probability k / (n + 1) on average. The second limit on k also
    # leaves only a small risk that this one threshold lets twice the share through.
    ranks = np.arange(min(int(share * (rows + 1)), 1000))
    is_safe = pdtr(ranks, 2 * share * rows) < _RISK_OF_TWICE
    rank = int(share * (rows + 1)) if is_safe.all() else int(is_safe.sum())
    counted = float(highest(histogram, max(1, rank)))
    if rank:
        return counted
    # Too few rows: go on along an exponential tail through the highest, one standard error on the safe side.
    tail = min(_TAIL_ROWS, rows // 2)
    foot = highest(histogram, tail + 1)
    scale = (highest(histogram, np.arange(1, tail + 1)) - foot).mean() * (1 + tail**-0.5)
    return float(np.clip(foot + scale * np.log(tail / (share * rows)), counted, MAX_LOG_ODDS))


def _chance(log_odds: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-log_odds)))

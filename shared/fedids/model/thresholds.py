"""Where alerts begin."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field
from scipy.special import betaincinv, pdtr

from fedids.model.fusion import MAX_LOG_ODDS
from fedids.types import Array, Strict

# Scores are counted in cells that include their upper edge, as an alert needs a score above the threshold.
SCORE_EDGES = np.linspace(-MAX_LOG_ODDS, MAX_LOG_ODDS, 3001)
_CELL_WIDTH = 2 * MAX_LOG_ODDS / (len(SCORE_EDGES) - 1)
_ANOMALY_SHARE = 0.1
_RISK_OF_TWICE = 0.01
_TAIL_ROWS = 20
_LEEWAY = 10  # Times the budget.
_PERCENTILES = (np.arange(100) + 0.5) / 100
_ATTACKS_KEPT = 0.75  # Of those that score above the benign rows, where few benign rows set the threshold.
_ANOMALY_MARGIN = 1.0  # In the logarithm of the anomaly members' error.
_CONFIDENCE = 0.95
_ROWS_TIMES_BUDGET = 3  # No alarm in n rows rules out a rate of 3 / n.
_FEW_CAUGHT = 0.25


class AlertThresholds(Strict):
    """Where the fused log-odds and the anomaly members each use up their share of the alarm budget."""

    budget: float = Field(gt=0, lt=1)
    log_odds: float = Field(ge=-MAX_LOG_ODDS, le=MAX_LOG_ODDS)
    anomaly: float = MAX_LOG_ODDS  # At the most, anomaly members raise no alert of their own.
    min_log_odds: Annotated[float, Field(alias="least_log_odds")] = (
        MAX_LOG_ODDS  # How far down a site may move on rows that it cannot vouch for.
    )
    # Percentiles of the validation attacks' log-odds. They show which thresholds the model can reach.
    attack_log_odds: tuple[float, ...] = Field(default=(), max_length=len(_PERCENTILES))
    # The rows known to be benign when the threshold was set. None for a vote, and in format version 1.
    benign_rows: int | None = Field(default=None, ge=0)
    benign_alarms: int = Field(default=0, ge=0)  # Those of them that pass it.

    @classmethod
    def within(cls, budget: float, log_odds: Array, anomaly: Array | None, attacks: tuple[float, ...] = ()) -> Self:
        """From histograms of benign rows' scores, and the percentiles of attacks' log-odds where they are known."""
        if log_odds.sum() < 2:
            return cls(budget=budget, log_odds=0, attack_log_odds=attacks).tried_on(log_odds, None)
        ceiling = _ceiling(log_odds, np.array(attacks))
        share, anomaly_level = budget, MAX_LOG_ODDS
        if anomaly is not None:
            share = budget * (1 - _ANOMALY_SHARE)
            anomaly_level = threshold(anomaly, budget * _ANOMALY_SHARE, float(highest(anomaly, 1)) + _ANOMALY_MARGIN)
        alert_thresholds = cls(
            budget=budget,
            log_odds=threshold(log_odds, share, ceiling),
            anomaly=anomaly_level,
            min_log_odds=threshold(log_odds, min(0.5, _LEEWAY * budget), ceiling),
            attack_log_odds=attacks,
        )
        return alert_thresholds.tried_on(log_odds, anomaly)

    def tried_on(self, log_odds: Array, anomaly: Array | None) -> Self:
        """With its counts on these histograms of benign rows' scores."""
        alarms = count_above(log_odds, self.log_odds) + (0 if anomaly is None else count_above(anomaly, self.anomaly))
        return self.model_copy(update={"benign_rows": int(log_odds.sum()), "benign_alarms": alarms})

    @property
    def vouched_rate(self) -> float:
        """The highest false-alarm rate that agrees with the benign rows: the Clopper-Pearson bound."""
        quiet_rows = (self.benign_rows or 0) - self.benign_alarms
        return float(betaincinv(self.benign_alarms + 1, quiet_rows, _CONFIDENCE)) if quiet_rows > 0 else 1.0

    @property
    def caught_share(self) -> float | None:
        """Of the attacks that the model was validated on, by their log-odds alone."""
        return float(np.mean(np.array(self.attack_log_odds) > self.log_odds)) if self.attack_log_odds else None

    def doubts(self) -> list[str]:
        """What a user must know before relying on this threshold."""
        doubts = []
        if self.benign_rows == 0:
            doubts.append("No row is known to be benign, so nothing vouches for the threshold's false-alarm rate.")
        elif self.benign_rows and self.vouched_rate > 2 * self.budget:
            doubts.append(
                f"The threshold was checked on {self.benign_rows:,} benign rows, which can vouch only for a false-alarm"
                f" rate under {self.vouched_rate:.2%} (with 95% confidence). To vouch for the budget of"
                f" {self.budget * 100:.3g}% takes at least {_ROWS_TIMES_BUDGET / self.budget:,.0f}."
            )
        if self.caught_share is not None and self.caught_share < _FEW_CAUGHT:
            doubts.append(
                f"Only {self.caught_share:.0%} of the attacks that the model was validated on pass the threshold,"
                " because benign rows score as high. Check their labels, or raise the alarm budget."
            )
        return doubts

    @property
    def threshold(self) -> float:
        return float(_chance(np.array(self.log_odds)))

    def alert_logit(self, log_odds: Array, anomaly: Array) -> Array:
        """Log-odds, lifted past the threshold by as much as the anomaly score passes its own."""
        excess = anomaly - self.anomaly
        return np.where(excess > 0, np.maximum(log_odds, self.log_odds + excess), log_odds)

    def scores(self, log_odds: Array, anomaly: Array) -> Array:
        return _chance(self.alert_logit(log_odds, anomaly))


def score_histogram(scores: Array) -> Array:
    return np.bincount(np.searchsorted(SCORE_EDGES[:-1], scores), minlength=len(SCORE_EDGES))


def highest(histogram: Array, rank: float | Array) -> Array:
    return np.asarray(SCORE_EDGES[::-1][np.searchsorted(np.cumsum(histogram[::-1]), rank)])


def count_above(histogram: Array, score: float) -> int:
    return int(histogram[score + 1e-9 < SCORE_EDGES].sum())


def percentiles(histogram: Array) -> tuple[float, ...]:
    """Each is the middle of its cell. An empty histogram has none."""
    if not histogram.any():
        return ()
    cells = np.searchsorted(np.cumsum(histogram), _PERCENTILES * histogram.sum())
    return tuple((SCORE_EDGES[cells] - _CELL_WIDTH / 2).round(2).tolist())


def threshold(histogram: Array, share: float, ceiling: float = MAX_LOG_ODDS) -> float:
    """A score that at most this share of new benign rows should pass.

    Where the rows are too few to count that share, it is an estimate, and no higher than `ceiling`.
    """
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
    estimate = max(foot + scale * np.log(tail / (share * rows)), counted)
    return float(np.clip(min(estimate, ceiling), -MAX_LOG_ODDS, MAX_LOG_ODDS))


def _ceiling(benign: Array, attacks: Array) -> float:
    """How high an estimated threshold may go. A tail drawn through few rows often ends above every possible score."""
    # Above the second highest, because a single benign row may be mislabelled.
    separable = attacks[attacks > highest(benign, 2)]
    if not len(separable):
        return float(highest(benign, 1))
    return float(separable[int((1 - _ATTACKS_KEPT) * len(separable))] - _CELL_WIDTH / 2)


def _chance(log_odds: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-log_odds)))

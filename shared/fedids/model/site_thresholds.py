"""A site's own threshold, which is kept beside its model file."""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.special import pdtrc

from fedids.model.fusion import MAX_LOG_ODDS
from fedids.model.sidecar import Sidecar
from fedids.model.thresholds import SCORE_EDGES, AlertThresholds, count_above, score_histogram
from fedids.storage.versioned_json import with_new_defaults
from fedids.types import Array, Strict

# Unlabelled traffic may be mostly attacks, and its own 99.9th percentile would then let them all pass.
_MAX_RISE = np.array([2.0, 1.0])  # In log-odds, and in the logarithm of the anomaly members' error.
_GAP_CELLS = 100  # 2 in log-odds.
ENOUGH_ALARMS = 3
_CHANCE = 0.05


class SiteThreshold(Strict):
    alert_thresholds: Annotated[AlertThresholds, Field(alias="alarm")]
    basis: str
    is_requested: bool = False  # By `fedids calibrate`, whose budget and quiet periods then hold for later models.
    quiet_s: tuple[tuple[float, float], ...] = ()


class SiteThresholds(Sidecar[SiteThreshold]):
    suffix = ".threshold.json"
    migrations = (with_new_defaults,)  # 2: an alarm has `attack_log_odds`, `benign_rows` and `benign_alarms`.


@dataclass
class ScoreHistograms:
    """Histograms of log-odds and of anomaly scores."""

    benign: Array = field(default_factory=lambda: np.zeros((2, len(SCORE_EDGES)), np.int64))
    unlabelled: Array = field(default_factory=lambda: np.zeros((2, len(SCORE_EDGES)), np.int64))

    def add(self, log_odds: Array, anomaly: Array, is_benign: Array, is_unlabelled: Array) -> None:
        for histograms, rows in ((self.benign, is_benign), (self.unlabelled, is_unlabelled)):
            histograms += [score_histogram(log_odds[rows]), score_histogram(anomaly[rows])]

    def alert_thresholds(self, federation: AlertThresholds, budget: float) -> tuple[AlertThresholds, str]:
        """The site's alarm, and what it rests on."""
        benign_rows, unlabelled_rows = int(self.benign[0].sum()), int(self.unlabelled[0].sum())
        levels, basis = np.array([federation.log_odds, federation.anomaly]), "the federation's threshold"

        def levels_for(histograms: Array) -> Array:
            anomaly = histograms[1] if federation.anomaly < MAX_LOG_ODDS else None
            alert_thresholds = AlertThresholds.within(budget, histograms[0], anomaly, federation.attack_log_odds)
            return np.array([alert_thresholds.log_odds, alert_thresholds.anomaly])

        if benign_rows * budget >= ENOUGH_ALARMS:
            levels, basis = levels_for(self.benign), f"{benign_rows:,} benign rows"
        else:
            if (benign_rows + unlabelled_rows) * budget >= 1:
                lowest = np.minimum(levels, [federation.min_log_odds, federation.anomaly])
                bounds = zip(self.benign + self.unlabelled, lowest, levels + _MAX_RISE, strict=True)
                levels = np.array([_end_of_the_bulk(counts, low, high, budget) for counts, low, high in bounds])
                basis += f", moved a bounded way by {benign_rows + unlabelled_rows:,} rows"
            # Even a few benign rows can show that a higher threshold is needed.
            passing = np.array([count_above(*pair) for pair in zip(self.benign, levels, strict=True)])
            is_noisy = (passing > 0) & (pdtrc(np.maximum(passing, 1) - 1, budget * benign_rows) < _CHANCE)
            if benign_rows > 1 and (is_raised := is_noisy | (budget < federation.budget)).any():
                levels = np.where(is_raised, np.maximum(levels, levels_for(self.benign)), levels)
                basis += f", raised for {benign_rows:,} benign rows"
        log_odds, anomaly = levels.tolist()
        alert_thresholds = AlertThresholds(
            budget=budget, log_odds=log_odds, anomaly=anomaly, attack_log_odds=federation.attack_log_odds
        )
        return alert_thresholds.with_benign_counts(*self.benign), basis


def _end_of_the_bulk(counts: Array, low: float, high: float, budget: float) -> float:
    """The lowest score within bounds that the rows thin out above. What lies beyond such a gap is another crowd."""
    below = np.cumsum(counts)
    just_above = below.take(np.arange(len(below)) + _GAP_CELLS, mode="clip") - below
    is_gap = (low - 1e-9 <= SCORE_EDGES) & (just_above <= budget * below) & (below > 0)
    return float(min(high, SCORE_EDGES[is_gap.argmax()] if is_gap.any() else high, MAX_LOG_ODDS))

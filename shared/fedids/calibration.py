"""A site's own threshold, which is kept beside its model file."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import pdtrc

from fedids.alarm import SCORE_EDGES, Alarm, count_above, score_histogram
from fedids.base import Array, Strict
from fedids.beside import Beside
from fedids.fusion import MAX_LOG_ODDS
from fedids.stored import with_new_defaults

# Unlabelled traffic may be mostly attacks, and its own 99.9th percentile would then let them all pass.
_MOST_RISE = np.array([2.0, 1.0])  # In log-odds, and in the logarithm of the anomaly members' error.
_GAP_CELLS = 100  # 2 in log-odds.
ENOUGH_ALARMS = 3
_CHANCE = 0.05


class Threshold(Strict):
    alarm: Alarm
    basis: str
    is_requested: bool = False  # By `fedids calibrate`, whose budget and quiet periods then hold for later models.
    quiet_s: tuple[tuple[float, float], ...] = ()


class Thresholds(Beside[Threshold]):
    suffix = ".threshold.json"
    migrations = (with_new_defaults,)  # 2: an alarm has `attack_log_odds`, `benign_rows` and `benign_alarms`.


@dataclass
class Evidence:
    """Histograms of log-odds and of anomaly scores."""

    benign: Array = field(default_factory=lambda: np.zeros((2, len(SCORE_EDGES)), np.int64))
    unlabelled: Array = field(default_factory=lambda: np.zeros((2, len(SCORE_EDGES)), np.int64))

    def add(self, log_odds: Array, anomaly: Array, is_benign: Array, is_unlabelled: Array) -> None:
        for histograms, rows in ((self.benign, is_benign), (self.unlabelled, is_unlabelled)):
            histograms += [score_histogram(log_odds[rows]), score_histogram(anomaly[rows])]

    def alarm(self, federation: Alarm, budget: float) -> tuple[Alarm, str]:
        """The site's alarm, and what it rests on."""
        benign_rows, unlabelled_rows = int(self.benign[0].sum()), int(self.unlabelled[0].sum())
        levels, basis = np.array([federation.log_odds, federation.anomaly]), "the federation's threshold"

        def levels_for(histograms: Array) -> Array:
            anomaly = histograms[1] if federation.anomaly < MAX_LOG_ODDS else None
            alarm = Alarm.within(budget, histograms[0], anomaly, federation.attack_log_odds)
            return np.array([alarm.log_odds, alarm.anomaly])

        if benign_rows * budget >= ENOUGH_ALARMS:
            levels, basis = levels_for(self.benign), f"{benign_rows:,} benign rows"
        else:
            if (benign_rows + unlabelled_rows) * budget >= 1:
                lowest = np.minimum(levels, [federation.least_log_odds, federation.anomaly])
                bounds = zip(self.benign + self.unlabelled, lowest, levels + _MOST_RISE, strict=True)
                levels = np.array([_end_of_the_bulk(counts, low, high, budget) for counts, low, high in bounds])
                basis += f", moved a bounded way by {benign_rows + unlabelled_rows:,} rows"
            # Even a few benign rows can show that a higher threshold is needed.
            passing = np.array([count_above(*pair) for pair in zip(self.benign, levels, strict=True)])
            is_noisy = (passing > 0) & (pdtrc(np.maximum(passing, 1) - 1, budget * benign_rows) < _CHANCE)
            if benign_rows > 1 and (is_raised := is_noisy | (budget < federation.budget)).any():
                levels = np.where(is_raised, np.maximum(levels, levels_for(self.benign)), levels)
                basis += f", raised for {benign_rows:,} benign rows"
        log_odds, anomaly = levels.tolist()
        alarm = Alarm(budget=budget, log_odds=log_odds, anomaly=anomaly, attack_log_odds=federation.attack_log_odds)
        return alarm.tried_on(*self.benign), basis


def _end_of_the_bulk(counts: Array, low: float, high: float, budget: float) -> float:
    """The lowest score within bounds that the rows thin out above. What lies beyond such a gap is another crowd."""
    below = np.cumsum(counts)
    just_above = below.take(np.arange(len(below)) + _GAP_CELLS, mode="clip") - below
    is_gap = (low - 1e-9 <= SCORE_EDGES) & (just_above <= budget * below) & (below > 0)
    return float(min(high, SCORE_EDGES[is_gap.argmax()] if is_gap.any() else high, MAX_LOG_ODDS))

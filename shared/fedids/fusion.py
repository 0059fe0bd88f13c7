"""From the members' opinions to one class, one score and one alert."""

import numpy as np
from pydantic import Field

from fedids.base import Array, Strict
from fedids.ensemble import log_softmax

MAX_LOG_ODDS = 30.0  # Beyond this a score would round to 1.
_LEAST_LOG_CHANCE = -20.0  # So that no member can veto a class alone.


class Fusion(Strict):
    """A weighted sum of the classifiers' log-probabilities, which only rows that the plain head is unsure of need."""

    weights: list[float]  # One for each classifier.
    anomaly_weight: float  # Added to the attack classes.
    offsets: list[float]  # One for each class.
    sure_above: float = Field(1.0, ge=0, le=1)  # The plain head's probability above which it decides alone.

    def is_unsure(self, plain: Array) -> Array:
        return np.asarray(np.exp(plain.max(axis=1)) <= self.sure_above)

    def fuse(self, opinions: list[Array], anomaly: Array) -> Array:
        logits = np.tensordot([*self.weights, self.anomaly_weight], fusion_terms(opinions, anomaly), axes=1)
        return log_softmax(logits + self.offsets)


def fusion_terms(opinions: list[Array], anomaly: Array) -> Array:
    """(classifiers + 1, rows, classes): what the weights multiply."""
    is_attack = np.arange(opinions[0].shape[1]) > 0
    return np.stack([*(np.maximum(opinion, _LEAST_LOG_CHANCE) for opinion in opinions), np.outer(anomaly, is_attack)])


def attack_log_odds(log_chances: Array) -> Array:
    """Class 0 is benign."""
    odds = np.log(np.exp(log_chances[:, 1:]).sum(axis=1) + 1e-300) - log_chances[:, 0]
    return np.asarray(np.clip(odds, -MAX_LOG_ODDS, MAX_LOG_ODDS))


class Alarm(Strict):
    """Where the classifiers and the autoencoder each use up their share of the alarm budget."""

    budget: float = Field(gt=0, lt=1)
    log_odds: float = Field(ge=-MAX_LOG_ODDS, le=MAX_LOG_ODDS)
    anomaly: float

    @property
    def threshold(self) -> float:
        return float(_chance(np.array(self.log_odds)))

    def suspicion(self, log_odds: Array, anomaly: Array) -> Array:
        """Log-odds, lifted past the threshold by as much as the anomaly score passes its own."""
        excess = anomaly - self.anomaly
        return np.where(excess > 0, np.maximum(log_odds, self.log_odds + excess), log_odds)

    def scores(self, log_odds: Array, anomaly: Array) -> Array:
        return _chance(self.suspicion(log_odds, anomaly))


def _chance(log_odds: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-log_odds)))

"""From the members' opinions to one class and one score."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fedids.model.ensemble import log_softmax
from fedids.types import Array, Strict

MAX_LOG_ODDS = 30.0  # Beyond this a score would round to 1.
_MIN_LOG_PROB = -20.0  # So that no member can veto a class alone.
_LOG_ODDS_A_VOTE = 2.0

Rule = Literal["learned", "soft-vote", "vote"]


class Fusion(Strict):
    """How the members' opinions are combined.

    `learned` adds up log-probabilities and anomaly scores, `soft-vote` averages probabilities, and `vote` calls an
    attack where the weights of the members that object reach the quorum.
    """

    rule: Rule = "learned"
    weights: list[float]  # One for each classifier.
    anomaly_weights: list[float]  # One for each anomaly member.
    anomaly_levels: list[float]  # Where each anomaly member begins to object.
    offsets: list[float]  # One for each class.
    quorum: float = 2.0
    # The first classifier's probability above which it decides alone that a row is benign, and that it is an attack.
    early_exit_probs: Annotated[tuple[float, float], Field(alias="sure_above")] = (1.0, 1.0)

    def is_unsure(self, first: Array) -> Array:
        benign, attack = np.log(self.early_exit_probs)
        return np.asarray((first[:, 0] <= benign) & (first[:, 1:].max(axis=1) <= attack))

    def excesses(self, anomalies: Array) -> Array:
        return np.asarray(anomalies - np.reshape(self.anomaly_levels, (-1, 1)))

    def anomaly_score(self, anomalies: Array) -> Array:
        """The strongest objection of any anomaly member."""
        return np.asarray(self.excesses(anomalies).max(axis=0, initial=-MAX_LOG_ODDS))

    def fuse(self, member_log_probs: list[Array], anomalies: Array) -> Array:
        """(rows, classes) log-probabilities. Of classes that an update added, only the first classifier knows."""
        known = len(self.offsets)
        if not member_log_probs or member_log_probs[0].shape[1] == known:
            return self._fuse(member_log_probs, anomalies)
        first = member_log_probs[0]
        rest = np.log(np.exp(first[:, :known]).sum(axis=1, keepdims=True) + 1e-300)
        return np.hstack(
            [self._fuse([first[:, :known] - rest, *member_log_probs[1:]], anomalies) + rest, first[:, known:]]
        )

    def _fuse(self, member_log_probs: list[Array], anomalies: Array) -> Array:
        if self.rule == "vote":
            return self._vote(member_log_probs, anomalies)
        if self.rule == "soft-vote":
            return log_softmax(np.log(np.tensordot(self.weights, np.exp(member_log_probs), axes=1) + 1e-300))
        terms = fusion_terms(member_log_probs, self.excesses(anomalies), len(self.offsets))
        return log_softmax(np.tensordot([*self.weights, *self.anomaly_weights], terms, axes=1) + self.offsets)

    def _vote(self, member_log_probs: list[Array], anomalies: Array) -> Array:
        objections = [*(attack_log_odds(opinion) > 0 for opinion in member_log_probs), *(self.excesses(anomalies) > 0)]
        margin = np.dot([*self.weights, *self.anomaly_weights], objections) - self.quorum
        log_odds = _LOG_ODDS_A_VOTE * margin + np.where(margin > -1e-9, 0.1, -0.1)
        # The vote says only attack or not. The classifiers say which attack.
        attacks = sum(member_log_probs, np.zeros((len(margin), len(self.offsets))))[:, 1:]
        logits = np.where(attacks.argmax(axis=1)[:, None] == np.arange(attacks.shape[1]), log_odds[:, None], -50)
        return log_softmax(np.column_stack([np.zeros(len(margin)), logits]))


def fusion_terms(member_log_probs: list[Array], excesses: Array, classes: int) -> Array:
    """(classifiers + anomaly members, rows, classes): what the learned weights multiply."""
    against_benign = [np.outer(excess, np.arange(classes) > 0) for excess in excesses]
    return np.stack([*(np.maximum(opinion, _MIN_LOG_PROB) for opinion in member_log_probs), *against_benign])


def attack_log_odds(log_probs: Array) -> Array:
    """Class 0 is benign."""
    odds = np.log(np.exp(log_probs[:, 1:]).sum(axis=1) + 1e-300) - log_probs[:, 0]
    return np.asarray(np.clip(odds, -MAX_LOG_ODDS, MAX_LOG_ODDS))

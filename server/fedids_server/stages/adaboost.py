"""M-AdaBoost (Metan et al., 2024): for each class, AdaBoost of decision stumps against the rest.

A turn takes two rounds. The first sums the boosting weights by bin, which gives the weighted error of every possible
stump. The second sums the joint table of the best ten stumps' outputs. On that table, several learners are then picked
and weighted exactly as they would be on the rows.
"""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from fedids.model.trees.forest import Forest
from fedids.model.trees.structure import TreeStructures
from fedids.types import FloatArray, Strict
from fedids_protocol.queries.adaboost import MAX_STUMPS, WeighBins, WeighPatterns
from fedids_protocol.queries.schema import GlobalSchema
from fedids_server.engine.stage import Stage, ask
from fedids_server.stages.gbdt import FittedForest

_LEARNERS_PER_TURN = 6
_MIN_ERROR = 1e-4  # So that a perfect learner's vote is finite.
_MIN_TOTAL_WEIGHT = 1e-6  # So that its logarithm is.


class AdaBoostOptions(Strict):
    """The member's options in a recipe.

    Attributes:
        learners: How many are picked for each class.
        rate: The learning rate, which shrinks each vote.
    """

    learners: PositiveInt = 250
    rate: PositiveFloat = 0.5


class Picked(NamedTuple):
    """One turn's learners for one class.

    Attributes:
        votes: (stumps,): each candidate stump's coefficient, which is 0 if it was not picked.
        bias: The coefficient of the learner whose output is always 1.
        total_weight: The rows' boosting weight once they are reweighted.
    """

    votes: FloatArray
    bias: float
    total_weight: float


class _Stump(NamedTuple):
    column: int
    threshold: int


def adaboost_rounds(options: AdaBoostOptions) -> int:
    """How many rounds `boost` takes."""
    return 2 * math.ceil(options.learners / _LEARNERS_PER_TURN)


def boost(global_schema: GlobalSchema, options: AdaBoostOptions) -> Stage[FittedForest]:
    """Train the member. Its logit for a class is that class's score against the rest."""
    classes = len(global_schema.classes)
    column_bins = [column.bins for column in global_schema.feature_schema.columns]
    total_votes: dict[_Stump, FloatArray] = defaultdict(lambda: np.zeros(classes))
    total_bias = np.zeros(classes)
    losses = []

    # These are the last turn's, which the sites have yet to hear.
    stumps = np.zeros((classes, 0, 2), np.int16)
    votes = np.zeros((classes, 0))
    bias = np.zeros(classes)
    log_normalisers = np.zeros(classes)
    for turn, learners_so_far in enumerate(range(0, options.learners, _LEARNERS_PER_TURN)):
        by_bin = yield from ask(
            WeighBins(
                turn=turn, stumps=stumps, votes=votes, bias=bias, log_normalisers=log_normalisers, bins=sum(column_bins)
            )
        )
        stumps = np.array([_best_stumps(signed, column_bins) for signed in by_bin.signed_weight], np.int16)
        by_pattern = yield from ask(WeighPatterns(stumps=stumps))

        learners = min(_LEARNERS_PER_TURN, options.learners - learners_so_far)
        tables = zip(by_pattern.others, by_pattern.own, strict=True)
        picks = [pick_learners(others, own, learners, options.rate) for others, own in tables]
        votes = np.array([pick.votes for pick in picks])
        bias = np.array([pick.bias for pick in picks])
        log_normalisers = log_normalisers + np.log([max(pick.total_weight, _MIN_TOTAL_WEIGHT) for pick in picks])

        losses.append(float(np.exp(log_normalisers).mean()))
        total_bias += bias
        for of_class, candidate in zip(*np.nonzero(votes), strict=True):
            stump = _Stump(*stumps[of_class, candidate].tolist())
            total_votes[stump][of_class] += votes[of_class, candidate]
    return FittedForest(_as_forest(total_votes, total_bias, len(column_bins)), losses)


def pick_learners(others: FloatArray, own: FloatArray, learners: int, rate: float) -> Picked:
    """Run AdaBoost for one class on the joint table of some stumps' outputs.

    Args:
        others: (patterns,): the weight of the other classes' rows, as in `PatternWeights`.
        own: (patterns,): that of the class's own rows.
        learners: How many to pick. A stump may be picked more than once.
        rate: The learning rate.
    """
    patterns = np.arange(len(own))
    stump_count = len(own).bit_length() - 1
    bits = (patterns >> np.arange(stump_count)[:, None]) & 1
    outputs = np.vstack([2.0 * bits - 1, np.ones(len(patterns))])  # (stumps + 1, patterns), with the bias last.
    targets = np.array([-1.0, 1.0])
    weights = np.maximum([others, own], 0)  # Fixed-point rounding can leave a weight just below 0.
    votes = np.zeros(len(outputs))
    for _ in range(learners):
        if not weights.any():
            break
        edges = outputs @ (targets @ weights) / weights.sum()  # Accuracy less error.
        best = int(np.argmax(np.abs(edges)))
        error = max((1 - abs(edges[best])) / 2, _MIN_ERROR)
        vote = np.sign(edges[best]) * rate * math.log((1 - error) / error) / 2
        votes[best] += vote
        weights = weights * np.exp(np.outer(-vote * targets, outputs[best]))
    return Picked(votes[:-1], float(votes[-1]), float(weights.sum()))


def _best_stumps(signed_weight: FloatArray, column_bins: list[int]) -> list[_Stump]:
    """Each column's best stump for a positive and for a negative vote, for the columns where the edge is largest."""
    candidates = []
    for column, by_bin in enumerate(np.split(signed_weight, np.cumsum(column_bins)[:-1])):
        if len(by_bin) < 2:
            continue
        edges = by_bin.sum() - 2 * np.cumsum(by_bin)[:-1]  # For the thresholds from 1 up.
        for signed_edges in (edges, -edges):
            candidates.append((-signed_edges.max(), _Stump(column, int(signed_edges.argmax()) + 1)))
    best = list(dict.fromkeys(stump for _, stump in sorted(candidates)))
    # Every class must have the same number, so too short a list is repeated.
    return [best[at % len(best)] for at in range(min(MAX_STUMPS, len(candidates)))]


def _as_forest(votes: dict[_Stump, FloatArray], bias: FloatArray, columns: int) -> Forest:
    """One tree of depth 1 for each stump, and a lone leaf for the bias."""
    stumps = TreeStructures(
        np.array([stump.column for stump in votes], np.int16)[:, None],
        np.array([stump.threshold for stump in votes], np.uint8)[:, None],
    )
    leaves = [leaf for vote in votes.values() for leaf in (-vote, vote)]
    return Forest(stumps + TreeStructures.blank(1, 1), np.array([*leaves, bias], np.float32), columns)

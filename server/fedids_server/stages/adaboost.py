"""M-AdaBoost (Metan et al., 2024): for each class, AdaBoost against the rest, with every cut of the grid to pick from.

One trip gives every cut's weighted error. The next gives the weights of each pattern of answers of the best few, and
on that table several learners are picked and weighted exactly as they would be on the rows.
"""

import math

import numpy as np

from fedids.model.trees.forest import Forest
from fedids.model.trees.structure import TreeStructures
from fedids.types import Array
from fedids_protocol.queries.adaboost import MAX_CUTS, WeighBins, WeighPatterns
from fedids_protocol.queries.schema import GlobalSchema
from fedids_server.engine.stage import Stage, ask
from fedids_server.stages.gbdt import FittedForest

_LEARNERS_A_TURN = 6
_MIN_ERROR = 1e-4  # So that a perfect learner's vote is finite.


def rounds(learners: int = 250, rate: float = 0.5) -> int:
    return 2 * math.ceil(learners / _LEARNERS_A_TURN)


def boost(global_schema: GlobalSchema, learners: int = 250, rate: float = 0.5) -> Stage[FittedForest]:
    classes, bins = len(global_schema.classes), [column.bins for column in global_schema.feature_schema.columns]
    cuts, votes = np.zeros((classes, 0, 2), np.int16), np.zeros((classes, 1))
    log_totals, losses = np.zeros(classes), []
    stumps: dict[tuple[int, int], Array] = {}
    bias = np.zeros(classes)
    for turn, done in enumerate(range(0, learners, _LEARNERS_A_TURN)):
        (signed,) = yield from ask(WeighBins(turn=turn, cuts=cuts, votes=votes, log_totals=log_totals, bins=sum(bins)))
        cuts = np.array([_best_cuts(np.split(row, np.cumsum(bins)[:-1])) for row in signed], np.int16)
        (tables,) = yield from ask(WeighPatterns(cuts=cuts))
        picks = [pick(table, min(_LEARNERS_A_TURN, learners - done), rate) for table in tables]
        votes = np.array([own for own, _ in picks])
        log_totals = log_totals + np.log([max(total, 1e-6) for _, total in picks])
        losses.append(float(np.exp(log_totals).mean()))
        bias += votes[:, -1]
        for of_class, at in zip(*np.nonzero(votes[:, :-1]), strict=True):
            stumps.setdefault(tuple(cuts[of_class, at].tolist()), np.zeros(classes))[of_class] += votes[of_class, at]
    kept = np.array(list(stumps), np.int16).reshape(-1, 2)
    structures = TreeStructures(kept[:, :1], kept[:, 1:].astype(np.uint8)) + TreeStructures.blank(1, 1)
    values = np.array([*(side * vote for vote in stumps.values() for side in (-1, 1)), bias], np.float32)
    return FittedForest(Forest(structures, values, len(bins)), losses)


def pick(table: Array, learners: int, rate: float) -> tuple[Array, float]:
    """Each cut's vote and then the constant learner's, and the total weight afterwards.

    `table` holds the weight of the other classes' rows and of this one's, for each pattern of the cuts' answers.
    """
    count = table.shape[1].bit_length() - 1
    says = np.vstack([2.0 * (np.arange(table.shape[1]) >> np.arange(count)[:, None] & 1) - 1, np.ones(table.shape[1])])
    weights, votes = np.maximum(table, 0), np.zeros(count + 1)
    for _ in range(learners if weights.any() else 0):
        edges = says @ (weights[1] - weights[0]) / weights.sum()  # Accuracy less error.
        best = int(np.argmax(np.abs(edges)))
        error = max((1 - abs(edges[best])) / 2, _MIN_ERROR)
        vote = np.sign(edges[best]) * rate * math.log((1 - error) / error) / 2
        votes[best] += vote
        weights = weights * np.exp(np.outer([vote, -vote], says[best]))
    return votes, float(weights.sum())


def _best_cuts(columns: list[Array]) -> list[tuple[int, int]]:
    """Each column's best cut in either direction, for the columns where that gains most."""
    found = []
    for position, signed in enumerate(columns):
        edges = signed.sum() - 2 * np.cumsum(signed)[:-1]
        for side in (edges, -edges) if len(edges) else ():
            found.append((-side.max(), position, int(side.argmax()) + 1))
    best = list(dict.fromkeys(cut[1:] for cut in sorted(found)))
    return (best * MAX_CUTS)[: min(MAX_CUTS, len(found))]

"""Thresholds: the scores above which a record raises an alarm, and the probabilities that allow an early exit."""

from dataclasses import dataclass
from typing import Literal

from fedids.model.fusion import Fusion
from fedids.model.thresholds import SCORE_EDGES, AlertThresholds
from fedids.types import IntArray
from fedids_protocol.query import Query
from fedids_protocol.secagg.fixed_point import AggregateSpec

EXIT_SIDES = 2  # Rows that the first classifier calls benign, and rows that it calls attacks, in that order.


@dataclass(frozen=True)
class ScoreCounts:
    """Histograms of the validation rows' scores. Each field is (fusions, cells of `SCORE_EDGES`).

    Attributes:
        benign_log_odds: The fused log-odds of an attack, on benign rows.
        benign_anomaly: The anomaly score, on benign rows.
        attack_log_odds: The fused log-odds of an attack, on attacks.
    """

    benign_log_odds: IntArray
    benign_anomaly: IntArray
    attack_log_odds: IntArray


class CountScores(Query[ScoreCounts]):
    """Score the validation rows with each of these fusions."""

    kind: Literal["count_scores"] = "count_scores"
    suppression = "Nothing: only scores are counted, never features."

    fusions: list[Fusion]

    def sums(self) -> dict[str, AggregateSpec]:
        """Counts."""
        histograms = AggregateSpec((len(self.fusions), len(SCORE_EDGES)))
        return {"benign_log_odds": histograms, "benign_anomaly": histograms, "attack_log_odds": histograms}


@dataclass(frozen=True)
class EarlyExitCounts:
    """What early exits would do to the validation rows, on each of the `EXIT_SIDES`.

    Attributes:
        rows: (sides,): all rows.
        exits: (sides, exit thresholds): those that the first classifier would decide alone.
        changed: (sides, exit thresholds): those exits whose class or alarm would differ from the fusion's.
    """

    rows: IntArray
    exits: IntArray
    changed: IntArray


class TryEarlyExits(Query[EarlyExitCounts]):
    """Compare the first classifier alone with the fusion, where its top probability is above each exit threshold."""

    kind: Literal["try_early_exits"] = "try_early_exits"
    suppression = "Nothing: only predictions are counted, never features."

    fusion: Fusion
    alert_thresholds: AlertThresholds
    exit_thresholds: list[float]

    def sums(self) -> dict[str, AggregateSpec]:
        """Counts."""
        by_threshold = AggregateSpec((EXIT_SIDES, len(self.exit_thresholds)))
        return {"rows": AggregateSpec((EXIT_SIDES,)), "exits": by_threshold, "changed": by_threshold}

"""Stage 5: where alarms begin, and how sure the first classifier must be to decide alone."""

import numpy as np

from fedids.model.fusion import Fusion
from fedids.model.thresholds import AlertThresholds, percentiles
from fedids.types import Array
from fedids_protocol.queries.evaluation import TryEarlyExits
from fedids_server.engine.stage import Stage, ask

_EXIT_THRESHOLDS = [
    0.999,
    0.9997,
    0.9999,
    0.99997,
    0.99999,
    1.0,
]  # Lower ones hold on validation rows, but not elsewhere.
_MAX_CHANGED = 0.0003
_ROWS_TO_JUDGE = 1_000


def thresholds_for(
    fusion: Fusion, histograms: Array, budget: float, earlier: AlertThresholds | None = None
) -> AlertThresholds:
    """From an answer to `ViewScores`. `earlier` stands for attacks that the model keeps, and whose rows are away."""
    if fusion.rule == "vote":
        return AlertThresholds(budget=budget, log_odds=0)  # The quorum is its threshold.
    log_odds, anomaly, attacks = histograms
    if not fusion.weights:  # Without classifiers, the log-odds are the anomaly score, and labels play no part.
        return AlertThresholds.within(budget, log_odds, None)
    anomaly, reached = anomaly if fusion.anomaly_weights else None, percentiles(attacks)
    if earlier is None or budget < earlier.budget:
        return AlertThresholds.within(budget, log_odds, anomaly, reached)
    # Attacks that are away score as they did, while the others' scores grow and would take an estimate along.
    if before := earlier.attack_log_odds:
        reached = tuple(np.minimum(reached or before, before).tolist())
    return AlertThresholds.within(budget, log_odds, anomaly, reached, max_log_odds=earlier.log_odds)


def set_early_exits(fusion: Fusion, alert_thresholds: AlertThresholds) -> Stage[tuple[Fusion, float]]:
    """The fusion with the lowest gates that change next to no decision, and the share of rows that they let through."""
    if fusion.rule == "vote" or len(fusion.weights) < 2:
        return fusion, 1.0
    (counts,) = yield from ask(
        TryEarlyExits(fusion=fusion, alert_thresholds=alert_thresholds, exit_thresholds=[0.0, *_EXIT_THRESHOLDS])
    )
    rows, sure, changed = counts[:, :1, 0], counts[:, 1:, 0], counts[:, 1:, 1]
    if rows.sum() < _ROWS_TO_JUDGE:
        return fusion, 1.0
    chosen = np.argmax(changed <= _MAX_CHANGED * rows, axis=1)
    with_early_exits = fusion.model_copy(update={"early_exit_probs": tuple(_EXIT_THRESHOLDS[at] for at in chosen)})
    return with_early_exits, float(1 - sure[[0, 1], chosen].sum() / rows.sum())

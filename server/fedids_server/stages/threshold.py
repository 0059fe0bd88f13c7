"""Stage 5: where alarms begin, and how sure the first classifier must be to decide alone."""

import numpy as np

from fedids.alarm import Alarm, highest, percentiles
from fedids.base import Array
from fedids.fusion import Fusion
from fedids_protocol.questions.judging import TryGates
from fedids_server.stage import Stage, ask

_GATES = [0.999, 0.9997, 0.9999, 0.99997, 0.99999, 1.0]  # Lower ones hold on validation rows, but not elsewhere.
_MOST_CHANGED = 0.0003
_ROWS_TO_JUDGE = 1_000


def alarm_for(fusion: Fusion, histograms: Array, budget: float, earlier: Alarm | None = None) -> Alarm:
    """From an answer to `ViewScores`. `earlier` stands for attacks that the model keeps, and whose rows are away."""
    if fusion.rule == "vote":
        return Alarm(budget=budget, log_odds=0)  # The quorum is its threshold.
    log_odds, anomaly, attacks = histograms
    if not fusion.weights:  # Without classifiers, the log-odds are the anomaly score, and labels play no part.
        return Alarm.within(budget, log_odds, None)
    anomaly, reached = anomaly if fusion.anomaly_weights else None, percentiles(attacks)
    if earlier is None or budget < earlier.budget:
        return Alarm.within(budget, log_odds, anomaly, reached)
    # Attacks that are away score as they did, while the others' scores grow and would take an estimate along.
    if before := earlier.attack_log_odds:
        reached = tuple(np.minimum(reached or before, before).tolist())
    alarm = Alarm.within(budget, log_odds, anomaly, reached)
    level = min(alarm.log_odds, max(earlier.log_odds, float(highest(log_odds, 1))))
    held = alarm.model_copy(update={"log_odds": level, "least_log_odds": min(alarm.least_log_odds, level)})
    return held.tried_on(log_odds, anomaly)


def set_gates(fusion: Fusion, alarm: Alarm) -> Stage[tuple[Fusion, float]]:
    """The fusion with the lowest gates that change next to no decision, and the share of rows that they let through."""
    if fusion.rule == "vote" or len(fusion.weights) < 2:
        return fusion, 1.0
    (counts,) = yield from ask(TryGates(fusion=fusion, alarm=alarm, gates=[0.0, *_GATES]))
    rows, sure, changed = counts[:, :1, 0], counts[:, 1:, 0], counts[:, 1:, 1]
    if rows.sum() < _ROWS_TO_JUDGE:
        return fusion, 1.0
    chosen = np.argmax(changed <= _MOST_CHANGED * rows, axis=1)
    gated = fusion.model_copy(update={"sure_above": tuple(_GATES[at] for at in chosen)})
    return gated, float(1 - sure[[0, 1], chosen].sum() / rows.sum())

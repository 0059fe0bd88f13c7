"""Stage 5: where alarms begin."""

import numpy as np
from scipy.stats import poisson

from fedids.base import Array
from fedids.fusion import MAX_LOG_ODDS, Alarm, Fusion
from fedids_protocol.questions.judging import SCORE_EDGES, ViewScores
from fedids_server.stage import Stage, ask

_ANOMALY_SHARE = 0.1
_RISK_OF_TWICE = 0.01
_TAIL_ROWS = 20


def set_alarm(fusion: Fusion, budget: float) -> Stage[Alarm]:
    ((log_odds, anomaly),) = yield from ask(ViewScores(fusion=fusion))
    return Alarm(
        budget=budget,
        log_odds=threshold(log_odds, budget * (1 - _ANOMALY_SHARE)) if log_odds.sum() > 1 else 0.0,
        anomaly=threshold(anomaly, budget * _ANOMALY_SHARE) if anomaly.sum() > 1 else MAX_LOG_ODDS,
    )


def threshold(histogram: Array, share: float) -> float:
    """A score that at most this share of new benign rows should pass."""
    rows = int(histogram.sum())
    from_top = np.cumsum(histogram[::-1])

    def highest(rank: int | Array) -> Array:
        return np.asarray(SCORE_EDGES[::-1][np.searchsorted(from_top, rank)])

    # A new row passes the k-th highest of n with probability k / (n + 1) on average. The second limit on k also
    # leaves only a small risk that this one threshold lets twice the share through.
    rank = int(min(share * (rows + 1), poisson.ppf(_RISK_OF_TWICE, 2 * share * rows)))
    counted = float(highest(max(1, rank)))
    if rank:
        return counted
    # Too few rows: go on along an exponential tail through the highest, one standard error on the safe side.
    tail = min(_TAIL_ROWS, rows // 2)
    foot = highest(tail + 1)
    scale = (highest(np.arange(1, tail + 1)) - foot).mean() * (1 + tail**-0.5)
    return float(np.clip(foot + scale * np.log(tail / (share * rows)), counted, MAX_LOG_ODDS))

"""How many incidents a later day may bring, from those that a replay made."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import nbdtrik

from fedids.parsing.times import DAY_S
from fedids.types import Array
from fedids_detect.calibration.periods import Period
from fedids_detect.clock import HOUR_S

MIN_HOURS = 22  # Nearly a whole day, because the hours that logs lack may be unlike the rest.
_TAIL = 0.05  # The share of days that may fall outside the range, on each side.
_MIN_CLUSTER = 2.0  # One cause often begins several incidents, even where a few logs happen not to show it.
_DAILY_SPREAD = 0.6  # Until the logs show it: the rate's standard deviation from day to day, as a share of the rate.
_WEIGHT_DAYS = 3  # Logs with so many days after their first count as much as that assumption.


@dataclass(frozen=True)
class IncidentForecast:
    """Incidents a day."""

    mean: float  # In the replay.
    low: int
    high: int


def forecast(times_s: Array, periods: Sequence[Period]) -> IncidentForecast | None:
    """`times_s` are when the incidents began. None if the periods are too short.

    A day's count is taken as negative binomial. Its variance holds the clustering of incidents within hours, the
    change from day to day, and the error of a mean that comes from few days.
    """
    days = sum(period.to_s - period.from_s for period in periods) / DAY_S
    if days * DAY_S < MIN_HOURS * HOUR_S:
        return None
    cluster = max(_MIN_CLUSTER, _dispersion(times_s, periods, HOUR_S))
    mean = (len(times_s) + cluster / 2) / days  # Jeffreys' prior, by which no incident so far is no promise of none.
    assumed = cluster + _DAILY_SPREAD**2 * mean
    seen = max(cluster, _dispersion(times_s, periods, DAY_S))
    between_days = float(np.average([assumed, seen], weights=[_WEIGHT_DAYS, max(0, round(days) - 1)]))
    dispersion = between_days * (1 + 1 / days)
    low, high = np.ceil(nbdtrik([_TAIL, 1 - _TAIL], mean / (dispersion - 1), 1 / dispersion)).tolist()
    return IncidentForecast(len(times_s) / days, int(low), int(high))


def _dispersion(times_s: Array, periods: Sequence[Period], length_s: float) -> float:
    """The variance of the counts in stretches of about this length, over their mean. It is 1 for Poisson counts."""
    counts: list[int] = []
    for period in periods:
        if stretches := round((period.to_s - period.from_s) / length_s):
            counts += np.histogram(times_s, stretches, (period.from_s, period.to_s))[0].tolist()
    return float(np.var(counts, ddof=1) / np.mean(counts)) if len(counts) > 1 and any(counts) else 1.0

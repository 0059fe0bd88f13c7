"""The statistical test for a class of alert that rises at several sites at once.

At each site, the last minutes are compared with the day before them. If the class's rate were steady, the number of
its alerts that fall into the recent minutes would be binomial, which gives the site's p-value. The sites' p-values
are then combined by their order statistics.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from scipy.special import betainc

RECENT_MINUTES = 15
EARLIER_MINUTES = 24 * 60
_MIN_RATE_FACTOR = 2
_SITE_P_VALUE = 0.05
_JOINT_P_VALUE = 0.001  # It is tested at every poll, so a larger one would soon announce any steady class.
_MIN_SITES = 2


@dataclass(frozen=True)
class SiteHistory:
    """One site's alerts. Times are minutes of Unix time.

    Attributes:
        watched: The minutes in which its detector is known to have run. In any other, no alerts prove nothing.
        alerts: Counts, by class and minute.
    """

    watched: set[int]
    alerts: dict[str, dict[int, int]]


def rising_classes(histories: Mapping[str, SiteHistory], now: int) -> dict[str, list[str]]:
    """The classes that are rising in the minute `now`, each with the sites at which it is."""
    p_values: dict[str, dict[str, float]] = defaultdict(dict)  # By class and site.
    for site, history in histories.items():
        for class_name, p_value in _site_p_values(history, now).items():
            if p_value < _SITE_P_VALUE:
                p_values[class_name][site] = p_value
    return {
        class_name: sorted(by_site)
        for class_name, by_site in p_values.items()
        if _joint_p_value(by_site.values(), len(histories)) < _JOINT_P_VALUE
    }


def _site_p_values(history: SiteHistory, now: int) -> dict[str, float]:
    """For each class whose rate has doubled, the probability of so many recent alerts at a steady rate."""
    start = now - RECENT_MINUTES - EARLIER_MINUTES
    watched = [minute for minute in history.watched if start < minute <= now]
    # A detector that has only just started has half of its time counted as recent.
    span_minutes = now + 1 - min(watched, default=now)
    recent_minutes = min(RECENT_MINUTES, span_minutes // 2)
    boundary = now - recent_minutes
    earlier_minutes = sum(minute <= boundary for minute in watched) - 1  # The first was watched only in part.
    if earlier_minutes < 1:
        return {}

    recent_fraction = recent_minutes / (recent_minutes + earlier_minutes)
    p_values = {}
    for class_name, by_minute in history.alerts.items():
        recent = sum(alerts for minute, alerts in by_minute.items() if boundary < minute <= now)
        earlier = sum(alerts for minute, alerts in by_minute.items() if start < minute <= boundary)
        if recent and recent / recent_minutes >= _MIN_RATE_FACTOR * earlier / earlier_minutes:
            p_values[class_name] = _binomial_tail(recent, recent + earlier, recent_fraction)
    return p_values


def _joint_p_value(p_values: Iterable[float], sites: int) -> float:
    """The least, over k, of the probability that k of all sites have a p-value as small as the k-th smallest."""
    ranked = enumerate(sorted(p_values), start=1)
    return min((_binomial_tail(rank, sites, p_value) for rank, p_value in ranked if rank >= _MIN_SITES), default=1)


def _binomial_tail(successes: int, draws: int, probability: float) -> float:
    """The probability of at least so many successes."""
    return float(betainc(successes, draws - successes + 1, probability))

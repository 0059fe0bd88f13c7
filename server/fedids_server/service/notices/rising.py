"""Which classes of alert rise at several sites at once, by more than chance."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from scipy.special import betainc

RECENT_MINUTES, EARLIER_MINUTES = 15, 24 * 60
_MIN_FACTOR = 2
_SITE_P_VALUE = 0.05
_JOINT_P_VALUE = 0.001  # It is tried at every call, so a larger one would soon announce any steady class.
_MIN_SITES = 2


@dataclass(frozen=True)
class SiteHistory:
    """Times are minutes of Unix time."""

    watched: Collection[int]  # Its detector is known to have run then. In other minutes, no alerts prove nothing.
    alerts: Mapping[str, Mapping[int, int]]  # By class and minute.


def rising_classes(histories: Mapping[str, SiteHistory], now: int) -> dict[str, list[str]]:
    """Each class that rises, with its sites."""
    p_values: dict[str, dict[str, float]] = {}
    for site, history in histories.items():
        for name, p_value in _p_values_of_rises(history, now).items():
            if p_value < _SITE_P_VALUE:
                p_values.setdefault(name, {})[site] = p_value
    return {
        name: sorted(by_site)
        for name, by_site in p_values.items()
        if _joint_p_value(by_site.values(), len(histories)) < _JOINT_P_VALUE
    }


def _p_values_of_rises(history: SiteHistory, now: int) -> dict[str, float]:
    """For each class whose rate has doubled, the chance that a steady one would have so many of its alerts lately."""
    start = now - RECENT_MINUTES - EARLIER_MINUTES
    watched = [minute for minute in history.watched if start < minute <= now]
    recent_minutes = min(RECENT_MINUTES, (now + 1 - min(watched, default=now)) // 2)
    boundary = now - recent_minutes
    earlier_minutes = sum(minute <= boundary for minute in watched) - 1  # The first was watched only in part.
    if earlier_minutes < 1:
        return {}

    p_values = {}
    for name, by_minute in history.alerts.items():
        recent = sum(alerts for minute, alerts in by_minute.items() if boundary < minute <= now)
        earlier = sum(alerts for minute, alerts in by_minute.items() if start < minute <= boundary)
        if recent and recent / recent_minutes >= _MIN_FACTOR * earlier / earlier_minutes:
            share = recent_minutes / (recent_minutes + earlier_minutes)
            p_values[name] = _binomial_tail(recent, recent + earlier, share)
    return p_values


def _joint_p_value(p_values: Iterable[float], sites: int) -> float:
    """That so many of all sites show rises as unlikely as these."""
    ranked = list(enumerate(sorted(p_values), 1))[_MIN_SITES - 1 :]
    return min((_binomial_tail(count, sites, p_value) for count, p_value in ranked), default=1)


def _binomial_tail(hits: int, tries: int, p_value: float) -> float:
    """The binomial distribution's upper tail."""
    return float(betainc(hits, tries - hits + 1, p_value))

"""Notices, from digests that come once a minute on a clock that the test sets."""

import time

import numpy as np
import pytest

from fedids_protocol.messages import HealthReport, SiteStatus, StatusRequest
from fedids_server.service.notices.alert_counts import AlertCounts
from fedids_server.service.notices.rising import SiteHistory, rising_classes

START = 29_000_000  # Minutes.
HEALTH = {"stalled": False, "has_problem": False, "records": 1, "rejected_lines": 0, "records_a_second": 1}


@pytest.fixture
def notices(tmp_path, monkeypatch):
    """Plays each minute's alerts at two sites, and gives the minutes at which a notice is raised."""

    def play(alerts, *, paused=()):
        """None stands for a minute in which the detectors are down. In `paused` minutes no digest is asked for."""
        monkeypatch.setattr(time, "time", lambda: 60 * START)
        counts, raised, unsent = AlertCounts(tmp_path), [], []
        for minute, count in enumerate(alerts):
            monkeypatch.setattr(time, "time", lambda minute=minute: 60 * (START + minute) + 59)
            unsent += [(START + minute, "scan", 2, count)] if count else []
            if minute in paused:
                continue
            sha256 = HealthReport(
                last_alert=0, alerts=unsent, running=count is not None, drift=[], marked_s=0, **HEALTH
            )
            for site in ("east", "west"):
                counts.record(
                    site, StatusRequest(after_alert=0), SiteStatus(reviewed=1, in_use=1, health_report=sha256), 90
                )
            raised += [minute for notice in counts.raise_notices() if notice.sites == ["east", "west"]]
            unsent = []
        return raised

    return play


@pytest.mark.parametrize(
    "alerts",
    [
        [5] * 90,
        [1, *[60] * 30],
        list(range(90, 0, -1)),
        [1, 0, 0, 0] * 20,
        [*[3] * 20, *[None] * 120, *[3] * 20],
    ],
    ids=["steady", "begun late in a minute", "falling", "sparse", "steady around an outage"],
)
def test_a_class_that_does_not_rise_gets_no_notice_in_the_first_hours(notices, alerts):
    assert notices(alerts) == []


@pytest.mark.parametrize(("before", "minutes"), [(2, 40), (0, 40), (0, 4)])
def test_a_rise_in_the_first_hour_gets_one_notice_at_once(notices, before, minutes):
    assert notices([*[before] * minutes, *[40] * 20]) == [minutes]


def test_a_burst_during_a_long_training_is_announced_afterwards(notices):
    assert notices([*[0] * 40, 30, 30, *[0] * 30], paused=range(38, 70)) == [70]


def test_chance_alone_seldom_makes_a_steady_class_rise_among_many_sites():
    random, minutes, rises = np.random.default_rng(0), range(600), 0
    for _ in range(100):
        counts = random.poisson(0.3, (12, len(minutes)))
        histories = {
            f"site-{at}": SiteHistory(minutes, {"scan": dict(enumerate(row))}) for at, row in enumerate(counts)
        }
        rises += bool(rising_classes(histories, minutes[-1]))
    assert rises <= 1

"""The drift monitor's state machines, and its stored state."""

import numpy as np
import pytest

from fedids.errors import InputError
from fedids_detect.drift.alarm_rate import AlarmRate
from fedids_detect.drift.baseline import BaselineTracker, Origin, Phase
from fedids_detect.drift.monitor_state import MonitorState
from fedids_detect.drift.windows import ClosedWindow
from fedids_detect.state.store import StateKey, Store

CALM = ClosedWindow(rows=400, alarms=20)
NOISY = ClosedWindow(rows=400, alarms=21)
HOUR_S = 3600


def histogram(moved=0.0):
    """One feature with two bins, and this fraction of the records in the second."""
    return np.array([[1 - moved, moved]])


def after_two_windows(origin=Origin.FIRST_DAY, hour=1):
    tracker = BaselineTracker(origin, np.zeros((1, 2)))
    for _ in range(2):
        assert tracker.phase(hour) is Phase.COLLECTING
        assert tracker.add_window(histogram(), CALM, hour) == []
    return tracker


def test_learning_lasts_26_hours_from_the_first_calm_window():
    tracker = after_two_windows(hour=10)
    assert [tracker.phase(hour) for hour in (10, 36, 37)] == [Phase.LEARNING, Phase.LEARNING, Phase.FROZEN]


def test_noisy_windows_teach_nothing():
    tracker = BaselineTracker(Origin.FIRST_DAY, np.zeros((1, 2)))
    for hour in range(50):
        tracker.add_window(histogram(), NOISY, hour)
    assert tracker.phase(50) is Phase.COLLECTING
    assert not tracker.max_fractions.any()


@pytest.mark.parametrize(
    ("hour", "moved", "is_reported", "is_learned"),
    [(2, 0.4, False, True), (2, 0.5, True, False), (99, 0.2, False, False), (99, 0.4, True, False)],
)
def test_what_each_phase_does_with_a_change(hour, moved, is_reported, is_learned):
    tracker = after_two_windows()
    assert bool(tracker.add_window(histogram(moved), CALM, hour)) == is_reported
    assert tracker.max_fractions.tolist() == [[1, moved if is_learned else 0]]


def test_a_given_baseline_never_learns_and_one_from_the_whole_stream_never_stops():
    given = BaselineTracker(Origin.GIVEN, histogram())
    assert given.add_window(histogram(0.4), CALM, hour=1) == [0]
    assert given.max_fractions.tolist() == [[1, 0]]

    whole = after_two_windows(Origin.WHOLE_STREAM)
    assert whole.add_window(histogram(1), CALM, hour=99) == []
    assert whole.max_fractions.tolist() == [[1, 1]]


def test_the_alarm_rate_switches_only_after_nine_windows_of_twelve():
    rate = AlarmRate()
    found = []
    for window, is_noisy in enumerate([True] * 12 + [False] * 12):
        times_s = 1000 * window + 10.0 * np.arange(50)
        rate.add(times_s, np.full(50, is_noisy), budget=0.001)
        rate = AlarmRate(rate.state())
        found.append(rate.is_high)
    assert found == [False] * 8 + [True] * 12 + [False] * 4


def load(fields):
    store = Store(None)
    store.put(StateKey("drift"), fields)
    return MonitorState.load(store)


def version_1(first_s):
    return {
        "model": "abc",
        "shares": [[0.75, 0.5]],
        "window": [[3.0, 4.0]],
        "moved": [["duration_s"]],
        "features": ["duration_s"],
        "numbers": [7.0, first_s, 1.7e9, 40],
    }


@pytest.mark.parametrize(("first_s", "hours_left"), [(1.7e9 - 6 * HOUR_S, 20), (12.0, 26)])
def test_a_released_state_keeps_its_baseline_and_the_rest_of_its_first_day(first_s, hours_left):
    state = load(version_1(first_s))
    assert (state.model_sha256, state.max_fractions, state.drifted) == ("abc", [[0.75, 0.5]], ["duration_s"])
    assert (state.learned_windows, state.learns_until_hour) == (40, hours_left)
    assert (state.window.rows, state.counts) == (0, [[0, 0]])
    assert load(state.model_dump()) == state


def test_a_state_from_a_newer_release_is_refused():
    fields = load(version_1(1.7e9)).model_dump()
    with pytest.raises(InputError, match="needs a newer release"):
        load(fields | {"format_version": fields["format_version"] + 1})

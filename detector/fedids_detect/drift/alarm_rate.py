"""Detects traffic that has moved so far that the model takes much of it for attacks, nearly all the time.

Real attacks mostly come in bursts, which leave calm windows between them.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from fedids.types import BoolArray, FloatArray, Strict
from fedids_detect.drift.windows import OpenWindow

_MIN_WINDOW_ROWS = 50
_REMEMBERED_WINDOWS = 12
_WINDOWS_TO_SWITCH = 9  # So many of those must be noisy for the rate to become high, or calm for that to end.
# A window is noisy if the fraction of its records that alarm is above both of these.
_NOISY_FRACTION = 0.1
_NOISY_TIMES_BUDGET = 2


class AlarmRateState(Strict):
    """What an `AlarmRate` needs to go on after a restart. The defaults are those of a new stream."""

    window: OpenWindow = Field(default_factory=OpenWindow)
    recent_fractions: Annotated[list[float], Field(alias="shares")] = Field(default_factory=list)
    is_high: bool = False


class AlarmRate:
    """The fraction of records that alarm in each recent window, and whether it is lastingly high."""

    def __init__(self, state: AlarmRateState | None = None) -> None:
        state = state or AlarmRateState()
        self._window = replace(state.window)
        self._recent_fractions = state.recent_fractions
        self.is_high = state.is_high

    @property
    def mean_fraction(self) -> float | None:
        """Over the recent windows. None before the first has closed."""
        return float(np.mean(self._recent_fractions)) if self._recent_fractions else None

    def add(self, times_s: FloatArray, is_alarming: BoolArray, budget: float) -> None:
        """Count a batch of records.

        Args:
            times_s: (records,) Unix times.
            is_alarming: (records,) Which of them are alarms.
            budget: The fraction of benign records that the threshold is meant to let alarm.
        """
        max_calm_fraction = max(_NOISY_FRACTION, _NOISY_TIMES_BUDGET * budget)
        for segment in self._window.add(times_s, is_alarming, _MIN_WINDOW_ROWS):
            if segment.closed:
                self._add_window(segment.closed.alarms / segment.closed.rows, max_calm_fraction)

    def state(self) -> AlarmRateState:
        """A snapshot, from which an equal object can be made."""
        window = replace(self._window)
        return AlarmRateState(window=window, recent_fractions=self._recent_fractions, is_high=self.is_high)

    def _add_window(self, alarm_fraction: float, max_calm_fraction: float) -> None:
        self._recent_fractions = [*self._recent_fractions, alarm_fraction][-_REMEMBERED_WINDOWS:]
        noisy_windows = sum(fraction > max_calm_fraction for fraction in self._recent_fractions)
        calm_windows = len(self._recent_fractions) - noisy_windows
        if noisy_windows >= _WINDOWS_TO_SWITCH:
            self.is_high = True
        elif calm_windows >= _WINDOWS_TO_SWITCH:
            self.is_high = False

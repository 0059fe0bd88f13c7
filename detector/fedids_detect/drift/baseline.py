"""What normal traffic looks like at a site, and how that is learned.

A baseline holds, for each bin of each histogram, the largest fraction of a window that any normal window had in it.
Day, night and every mix of the two therefore lie within it.
"""

from enum import Enum, auto
from typing import Annotated

import numpy as np
from pydantic import Field

from fedids.model.sidecar import Sidecar
from fedids.types import Float64Array, Strict
from fedids_detect.drift.windows import ClosedWindow

LEARNING_HOURS = 26
_FIRST_WINDOWS = 2  # Taken as normal without a comparison. In the first, hosts have no history yet.
_MAX_ALARM_FRACTION = 0.05  # Of a window that may enter the baseline.
# The fraction of a window that may lie beyond the baseline. While it is learned, the first day's own changes must
# pass, and another device's traffic must not.
_MAX_EXCESS = 0.25
_MAX_EXCESS_WHILE_LEARNING = 0.45
_STORED_DECIMALS = 4


class Baseline(Strict):
    """A baseline as it is stored: (histograms, coarse bins) fractions of a window."""

    max_fractions: Annotated[list[list[float]], Field(alias="shares")]


class Baselines(Sidecar[Baseline]):
    """The file beside a model that holds a site's baseline for it."""

    suffix = ".baseline.json"


class Origin(Enum):
    """Where a monitor's baseline comes from."""

    GIVEN = auto()  # From the site's file. It never changes.
    FIRST_DAY = auto()  # Learned from the start of the stream.
    WHOLE_STREAM = auto()  # Learned from all of it, in order to write such a file.


class Phase(Enum):
    """What is done with a finished window.

    A baseline that is learned from the first day goes through all three::

        COLLECTING --(two calm windows)--> LEARNING --(26 hours after the first)--> FROZEN

    A given one is always FROZEN, and one from the whole stream is always COLLECTING.
    """

    COLLECTING = auto()  # It enters the baseline if it is calm, and is compared with nothing.
    LEARNING = auto()  # It is compared leniently, and enters the baseline if it passes and is calm.
    FROZEN = auto()  # It is only compared.


class BaselineTracker:
    """Compares windows with a baseline, and widens the baseline while that is being learned.

    Attributes:
        origin: Where the baseline comes from.
        max_fractions: (histograms, coarse bins) The baseline.
        learned_windows: How many windows have entered it.
        learns_until_hour: The last stream hour of `Phase.LEARNING`.
    """

    def __init__(self, origin: Origin, max_fractions: Float64Array) -> None:
        self.origin = origin
        self.max_fractions = max_fractions
        self.learned_windows = 0
        self.learns_until_hour = LEARNING_HOURS

    def phase(self, hour: int) -> Phase:
        """The phase for a window that ends in this stream hour."""
        if self.origin is Origin.GIVEN:
            return Phase.FROZEN
        if self.origin is Origin.WHOLE_STREAM or self.learned_windows < _FIRST_WINDOWS:
            return Phase.COLLECTING
        return Phase.LEARNING if hour <= self.learns_until_hour else Phase.FROZEN

    def add_window(self, fractions: Float64Array, window: ClosedWindow, hour: int) -> list[int]:
        """Compare a finished window with the baseline, or learn from it, as the phase demands.

        Args:
            fractions: (histograms, coarse bins) The window's histograms, each of which sums to 1.
            window: Its totals.
            hour: The stream hour in which it ended.

        Returns:
            The positions of the histograms that lie too far beyond the baseline, the farthest first.
        """
        match self.phase(hour):
            case Phase.COLLECTING:
                self._learn_if_calm(fractions, window, hour)
                return []
            case Phase.LEARNING:
                moved = self._moved_histograms(fractions, _MAX_EXCESS_WHILE_LEARNING)
                if not moved:
                    self._learn_if_calm(fractions, window, hour)
                return moved
            case Phase.FROZEN:
                return self._moved_histograms(fractions, _MAX_EXCESS)

    def describe(self) -> str:
        """Where the baseline is from, in words for `fedids status`."""
        if self.origin is Origin.GIVEN:
            return "the site's own"
        return "learned from the first day" if self.learned_windows >= _FIRST_WINDOWS else "none yet"

    def rounded(self) -> list[list[float]]:
        """`max_fractions` at the precision that is stored."""
        return list(self.max_fractions.round(_STORED_DECIMALS).tolist())

    def _moved_histograms(self, fractions: Float64Array, max_excess: float) -> list[int]:
        excess = np.maximum(fractions - self.max_fractions, 0).sum(axis=1)
        farthest_first = np.argsort(-excess)
        return [int(histogram) for histogram in farthest_first if excess[histogram] > max_excess]

    def _learn_if_calm(self, fractions: Float64Array, window: ClosedWindow, hour: int) -> None:
        if window.alarms > _MAX_ALARM_FRACTION * window.rows:
            return
        if not self.learned_windows:
            self.learns_until_hour = hour + LEARNING_HOURS
        self.max_fractions = np.maximum(self.max_fractions, fractions)
        self.learned_windows += 1

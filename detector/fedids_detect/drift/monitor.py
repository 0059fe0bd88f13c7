"""Whether traffic has moved away from the site's own baseline, and in which features.

Records that are not attacks are counted in windows. The baseline keeps, for each feature and each of its bins, the
greatest share that any normal window had, so day, night and every mix of them lie within it. Traffic can also move so
far that the model takes it for attacks, so the share of records that alarm is watched as well.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from fedids.features.binning import BINS
from fedids.features.host_history import SLOTS, slots_of
from fedids.model import Model
from fedids.model.model import Predictions
from fedids.model.sidecar import Sidecar
from fedids.parsing.times import DAY_S
from fedids.types import Array, Strict
from fedids_detect.clock import HOUR_S, Clock

ALARM_RATE = "alarm rate"
_BINS = 16
_SCORES = ("score", "anomaly score")
_WINDOW_ROWS = 400
_WINDOW_S = 300  # So that a burst, however many records it has, fills one window or two.
_WINDOWS = 3  # In a row, for drift to begin or to end.
_FIRST_WINDOWS = 2  # Taken as normal unseen. In the first, hosts have no past yet.
_LEARNING_HOURS = 26
_MOVED_SHARE = 0.25  # Of a window, beyond the baseline.
_MOVED_SHARE_WHILE_LEARNING = 0.45  # The first day's own changes must pass, and another device's traffic must not.
_MAX_ALERTS_TO_LEARN = 0.05
_MAX_COUNTED = 500
_EVEN_PLACES = np.arange(_MAX_COUNTED) * (5**0.5 - 1) / 2 % 1  # No period of the traffic can line up with these.

_ALARM_WINDOW_ROWS = 50
_ALARM_WINDOWS = 12
_NOISY_WINDOWS = 9  # Of those, for drift to begin. So many calm ones end it.
_NOISY_SHARE = 0.1


class Baseline(Strict):
    shares: list[list[float]]


class Baselines(Sidecar[Baseline]):
    suffix = ".baseline.json"


@dataclass
class _Window:
    """It closes once it has enough records, and has been open for long enough."""

    rows: int = 0
    alarms: int = 0
    opened_s: float = 0.0

    def fill(self, times_s: Array, is_alarming: Array, min_rows: int) -> Iterator[tuple[slice, bool]]:
        """Gives each run of these records that falls in one window, and whether it closes that window."""
        start = 0
        while start < len(times_s):
            if not self.rows:
                self.opened_s = float(times_s[start])
            end = self._end(times_s, start + max(0, min_rows - self.rows - 1))
            run = slice(start, end or len(times_s))
            self.rows += run.stop - start
            self.alarms += int(np.count_nonzero(is_alarming[run]))
            yield run, end is not None
            if end is not None:
                self.rows = self.alarms = 0
            start = run.stop

    def _end(self, times_s: Array, earliest: int) -> int | None:
        for stop in (earliest + 1000, len(times_s)):  # Slow traffic has many windows, and each ends soon.
            is_late = np.abs(times_s[earliest:stop] - self.opened_s) >= _WINDOW_S
            if is_late.any():
                return earliest + int(is_late.argmax()) + 1
        return None


@dataclass
class _AlarmRate:
    """Whether many records alarm nearly all the time. Attacks that come in bursts leave calm windows between them."""

    window: _Window = field(default_factory=_Window)
    shares: list[float] = field(default_factory=list)  # Of the last windows.
    is_high: bool = False

    def add(self, times_s: Array, is_alarming: Array, budget: float) -> None:
        limit = max(_NOISY_SHARE, 2 * budget)
        for _, closes in self.window.fill(times_s, is_alarming, _ALARM_WINDOW_ROWS):
            if closes:
                self.shares = [*self.shares, self.window.alarms / self.window.rows][-_ALARM_WINDOWS:]
                noisy = sum(share > limit for share in self.shares)
                self.is_high = len(self.shares) - noisy < _NOISY_WINDOWS if self.is_high else noisy >= _NOISY_WINDOWS


class Monitor:
    def __init__(self, model: Model, baseline: Baseline | None = None, *, only_learns: bool = False) -> None:
        """Without a baseline, it learns one from the first day."""
        self._sha256 = model.sha256
        self._names = [*model.feature_schema.names, *_SCORES]
        self._only_learns = only_learns
        self._has_classifiers = bool(model.ensemble.classifiers)
        bin_ids = np.arange(BINS)
        bins = [
            bin_ids * _BINS // max(c.bins, _BINS) if c.kind == "number" else bin_ids
            for c in model.feature_schema.columns
        ]
        self._cell_of = (np.minimum(bins, _BINS - 1) + np.arange(len(bins))[:, None] * _BINS).ravel()
        self._is_fixed = baseline is not None
        self._shares = np.array(baseline.shares) if baseline else np.zeros((len(self._names), _BINS))
        self._clock = Clock()
        self._alarm_rate = _AlarmRate()
        self._window = _Window()
        self._counts = np.zeros_like(self._shares)  # Of the open window.
        self._moved: list[list[str]] = []  # In each of the last windows.
        self._features: list[str] = []
        self._learned_windows = 0
        self._learns_until_hour = _LEARNING_HOURS
        self._attacked: Array = np.zeros(0, np.int64)

    def add(
        self,
        bin_ids: Array,
        predictions: Predictions,
        hosts: Array | None,
        times_s: Array,
        is_alarming: Array | None = None,
    ) -> None:
        """`is_alarming` may leave out the records that are on an allowlist."""
        if not len(times_s):
            return
        times = self._clock.read(times_s)
        is_alarming = predictions.alerts if is_alarming is None else is_alarming
        self._alarm_rate.add(times.usual_s, is_alarming, predictions.alert_thresholds.budget)
        rows = np.flatnonzero(~self._near_attacks(predictions, hosts, times.usual_s))
        for run, closes in self._window.fill(times.usual_s[rows], is_alarming[rows], _WINDOW_ROWS):
            self._count(bin_ids, predictions, rows[run])
            if closes:
                self._close(int(times.hours[rows[run.stop - 1]]))

    def facts(self) -> dict[str, Any]:
        features = [ALARM_RATE, *self._features] if self._alarm_rate.is_high else self._features
        if self._is_fixed:
            baseline = "the site's own"
        else:
            baseline = "learned from the first day" if self._learned_windows >= _FIRST_WINDOWS else "none yet"
        shares = self._alarm_rate.shares
        return {
            "detected": bool(features),
            "features": features,
            "baseline": baseline,
            "alarming_share": round(float(np.mean(shares)), 4) if shares else None,
        }

    def baseline(self) -> Baseline | None:
        return Baseline(shares=self._shares.round(4).tolist()) if self._shares.any() else None

    def state(self) -> dict[str, Any]:
        return {
            "format_version": 2,
            "model": self._sha256,
            "shares": self._shares.round(4).tolist(),
            "clock": self._clock.state(),
            "alarm_rate": asdict(self._alarm_rate),
            "window": asdict(self._window),
            "counts": self._counts.tolist(),
            "moved": self._moved,
            "features": self._features,
            "learned_windows": self._learned_windows,
            "learns_until_hour": self._learns_until_hour,
        }

    def restore(self, state: dict[str, Any] | None) -> None:
        """Unless it is for another model or another baseline."""
        if not state or state["model"] != self._sha256:
            return
        if self._is_fixed and state["shares"] != self._shares.tolist():
            return
        if "format_version" not in state:
            state = self.state() | _from_version_1(state)
        self._shares = np.array(state["shares"])
        self._clock = Clock(state["clock"])
        self._alarm_rate = _AlarmRate(**state["alarm_rate"] | {"window": _Window(**state["alarm_rate"]["window"])})
        self._window = _Window(**state["window"])
        self._counts = np.array(state["counts"])
        self._moved = state["moved"]
        self._features = state["features"]
        self._learned_windows = state["learned_windows"]
        self._learns_until_hour = state["learns_until_hour"]

    def _count(self, bin_ids: Array, predictions: Predictions, rows: Array) -> None:
        """Of many rows, an even sample stands for all."""
        some = rows if len(rows) <= _MAX_COUNTED else rows[(_EVEN_PLACES * len(rows)).astype(int)]
        own = self._cell_of.take(bin_ids[some] + np.arange(bin_ids.shape[1]) * BINS).ravel()
        scores = (np.array([predictions.log_odds[some] / 3, predictions.anomaly[some]]) + _BINS // 2).clip(0, _BINS - 1)
        cells = np.append(own, scores.astype(int) + np.array([[0], [_BINS]]) + bin_ids.shape[1] * _BINS)
        self._counts += np.bincount(cells, minlength=self._counts.size).reshape(-1, _BINS) * (len(rows) / len(some))

    def _near_attacks(self, predictions: Predictions, hosts: Array | None, times_s: Array) -> Array:
        """Those called attacks, and their hosts' other records in the same minute, among which are the missed ones."""
        is_attack = (predictions.log_odds > max(0, predictions.alert_thresholds.log_odds)) & self._has_classifiers
        if hosts is None or not (is_attack.any() or len(self._attacked)):
            return np.asarray(is_attack | ((predictions.log_odds > 0) & self._has_classifiers))
        minutes = (times_s // 60).astype(np.int64) * SLOTS + slots_of(hosts)
        attacked = np.union1d(self._attacked, minutes[is_attack])
        self._attacked = attacked[np.abs(attacked - minutes[-1]) < 2 * SLOTS]
        return np.asarray(attacked.take(np.searchsorted(attacked, minutes), mode="clip") == minutes)

    def _close(self, hour: int) -> None:
        shares = self._counts / self._window.rows
        self._counts = np.zeros_like(self._counts)
        is_learning = self._only_learns or (not self._is_fixed and hour <= self._learns_until_hour)
        is_compared = not self._only_learns and (self._is_fixed or self._learned_windows >= _FIRST_WINDOWS)
        beyond = np.maximum(shares - self._shares, 0).sum(axis=1)
        limit = _MOVED_SHARE_WHILE_LEARNING if is_learning else _MOVED_SHARE
        moved = [self._names[at] for at in np.argsort(-beyond) if beyond[at] > limit] if is_compared else []

        is_calm = self._window.alarms <= _MAX_ALERTS_TO_LEARN * self._window.rows
        if not moved and is_calm and (is_learning or not is_compared):
            if not self._learned_windows:
                self._learns_until_hour = hour + _LEARNING_HOURS
            self._shares = np.maximum(self._shares, shares)
            self._learned_windows += 1

        self._moved = [*self._moved, moved][-_WINDOWS:]
        lasting = [name for name in moved if all(name in window for window in self._moved)]
        if len(self._moved) == _WINDOWS and (lasting or not any(self._moved)):
            self._features = lasting


def _from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """The fields that differ from a new monitor's. Only the open window is not carried over."""
    _, first_s, opened_s, learned_windows = state["numbers"]
    watched_s = abs(opened_s - first_s)
    # Ten years can only come from a wrong first time, which had ended the learning. It then begins again.
    watched_hours = int(watched_s // HOUR_S) if watched_s < 3650 * DAY_S else 0
    kept = {name: state[name] for name in ("shares", "moved", "features")}
    return kept | {"learned_windows": learned_windows, "learns_until_hour": _LEARNING_HOURS - watched_hours}

"""Whether traffic has moved away from the site's own baseline, and in which features.

Records that are not attacks are counted in windows. The baseline keeps, for each feature and each of its bins, the
greatest share that any normal window had, so day, night and every mix of them lie within it.
"""

from typing import Any

import numpy as np

from fedids.base import Array, Strict
from fedids.beside import Beside
from fedids.columns import CODES
from fedids.history import SLOTS, slots_of
from fedids.model import Model, Verdicts
from fedids.times import DAY_S

_BINS = 16
_SCORES = ("score", "anomaly score")
_WINDOW_ROWS = 400
_WINDOW_S = 300  # So that a burst, however many records it has, fills one window or two.
_WINDOWS = 3  # In a row, for drift to begin or to end.
_FIRST_WINDOWS = 2  # Taken as normal unseen. In the first, hosts have no past yet.
_MOVED_SHARE = 0.25  # Of a window, beyond the baseline.
_MOVED_SHARE_WHILE_LEARNING = 0.45  # The first day's own changes must pass, and another device's traffic must not.
_MOST_ALERTS_TO_LEARN = 0.05
_MOST_COUNTED = 500
_EVEN_PLACES = np.arange(_MOST_COUNTED) * (5**0.5 - 1) / 2 % 1  # No period of the traffic can line up with these.


class Baseline(Strict):
    shares: list[list[float]]


class Baselines(Beside[Baseline]):
    suffix = ".baseline.json"


class Monitor:
    def __init__(self, model: Model, baseline: Baseline | None = None, *, only_learns: bool = False) -> None:
        """Without a baseline, it learns one from the first day."""
        self._digest, self._names, self._only_learns = model.digest, [*model.space.names, *_SCORES], only_learns
        self._has_classifiers = bool(model.ensemble.classifiers)
        codes = np.arange(CODES)
        bins = [codes * _BINS // max(c.bins, _BINS) if c.kind == "number" else codes for c in model.space.columns]
        self._cell_of = (np.minimum(bins, _BINS - 1) + np.arange(len(bins))[:, None] * _BINS).ravel()
        self._is_fixed = baseline is not None
        self._shares = np.array(baseline.shares) if baseline else np.zeros((len(self._names), _BINS))
        self._window, self._alerts = np.zeros_like(self._shares), 0.0
        self._first_s = self._opened_s = np.nan
        self._moved: list[list[str]] = []  # In each of the last windows.
        self._features: list[str] = []
        self._learned = 0
        self._attacked: Array = np.zeros(0, np.int64)

    def add(self, codes: Array, verdicts: Verdicts, hosts: Array | None, times_s: Array) -> None:
        rows = np.flatnonzero(~self._near_attacks(verdicts, hosts, times_s))
        clock_s, start = times_s[rows], 0
        while start < len(rows):
            self._opened_s = self._opened_s if self._window.any() else clock_s[start]
            least = start + max(1, _WINDOW_ROWS - round(self._window[0].sum())) - 1
            end = self._window_end(clock_s, least)
            self._count(codes, verdicts, rows[start:end])
            if end is None:
                return
            self._close(clock_s[end - 1])
            start = end

    def facts(self) -> dict[str, Any]:
        baseline = "the site's own" if self._is_fixed else "learned from the first day"
        return {"detected": bool(self._features), "features": self._features, "baseline": baseline}

    def baseline(self) -> Baseline | None:
        return Baseline(shares=self._shares.round(4).tolist()) if self._shares.any() else None

    def state(self) -> dict[str, Any]:
        arrays = {"shares": self._shares.round(4).tolist(), "window": self._window.tolist()}
        numbers = [float(self._alerts), float(self._first_s), float(self._opened_s), self._learned]
        return arrays | {"model": self._digest, "numbers": numbers, "moved": self._moved, "features": self._features}

    def restore(self, state: dict[str, Any] | None) -> None:
        """Unless it is for another model or another baseline."""
        if (
            state
            and state["model"] == self._digest
            and not (self._is_fixed and state["shares"] != self._shares.tolist())
        ):
            self._shares = np.array(state["shares"])
            self._window, self._moved, self._features = np.array(state["window"]), state["moved"], state["features"]
            self._alerts, self._first_s, self._opened_s, self._learned = state["numbers"]

    def _window_end(self, clock_s: Array, least: int) -> int | None:
        for stop in (least + 1, len(clock_s)):  # In slow traffic, the first row that may close it does.
            if (is_late := np.abs(clock_s[least:stop] - self._opened_s) >= _WINDOW_S).any():
                return least + int(is_late.argmax()) + 1
        return None

    def _count(self, codes: Array, verdicts: Verdicts, rows: Array) -> None:
        """Of many rows, an even sample stands for all."""
        some = rows if len(rows) <= _MOST_COUNTED else rows[(_EVEN_PLACES * len(rows)).astype(int)]
        own = self._cell_of.take(codes[some] + np.arange(codes.shape[1]) * CODES).ravel()
        scores = (np.array([verdicts.log_odds[some] / 3, verdicts.anomaly[some]]) + _BINS // 2).clip(0, _BINS - 1)
        cells = np.append(own, scores.astype(int) + np.array([[0], [_BINS]]) + codes.shape[1] * _BINS)
        self._window += np.bincount(cells, minlength=self._window.size).reshape(-1, _BINS) * (len(rows) / len(some))
        self._alerts += verdicts.alerts[rows].sum()

    def _near_attacks(self, verdicts: Verdicts, hosts: Array | None, times_s: Array) -> Array:
        """Those called attacks, and their hosts' other records in the same minute, among which are the missed ones."""
        is_attack = (verdicts.log_odds > max(0, verdicts.alarm.log_odds)) & self._has_classifiers
        if hosts is None or not (is_attack.any() or len(self._attacked)):
            return np.asarray(is_attack | ((verdicts.log_odds > 0) & self._has_classifiers))
        minutes = (times_s // 60).astype(np.int64) * SLOTS + slots_of(hosts)
        attacked = np.union1d(self._attacked, minutes[is_attack])
        self._attacked = attacked[np.abs(attacked - minutes[-1]) < 2 * SLOTS]
        return np.asarray(attacked.take(np.searchsorted(attacked, minutes), mode="clip") == minutes)

    def _close(self, time_s: float) -> None:
        rows = self._window[0].sum()
        shares, is_calm = self._window / rows, self._alerts <= _MOST_ALERTS_TO_LEARN * rows
        self._first_s = self._opened_s if np.isnan(self._first_s) else self._first_s
        is_learning = self._only_learns or not (self._is_fixed or abs(time_s - self._first_s) > 1.1 * DAY_S)
        beyond = np.maximum(shares - self._shares, 0).sum(axis=1)
        limit = _MOVED_SHARE_WHILE_LEARNING if is_learning else _MOVED_SHARE
        is_compared = not self._only_learns and (self._is_fixed or self._learned >= _FIRST_WINDOWS)
        moved = [self._names[at] for at in np.argsort(-beyond)[: np.count_nonzero(beyond > limit) * is_compared]]
        if not moved and is_calm and (is_learning or not is_compared):
            self._first_s = self._first_s if self._learned else self._opened_s
            self._shares, self._learned = np.maximum(self._shares, shares), self._learned + 1
        self._moved = [*self._moved, moved][-_WINDOWS:]
        lasting = [name for name in moved if all(name in window for window in self._moved)]
        if len(self._moved) == _WINDOWS and (lasting or not any(self._moved)):
            self._features = lasting
        self._window, self._alerts = np.zeros_like(self._window), 0.0

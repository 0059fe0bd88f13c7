"""A new model on the site's own rows: its threshold there, and how it compares with the current one."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from fedids.features.schema import BinnedBatch, Binner
from fedids.model import Model
from fedids.model.model import UNKNOWN, Predictions
from fedids.model.site_thresholds import ENOUGH_ALARMS, ScoreHistograms, SiteThreshold
from fedids.records import Records
from fedids.records.labels.labels import BENIGN_KEY, label_key
from fedids.types import Array
from fedids_client.policy.site_policy import Acceptance
from fedids_detect.alerts.activity import FLOW_COLUMNS, Alarming, activity, incident_times_s
from fedids_detect.clock import Clock
from fedids_detect.drift.monitor import Baseline, Monitor

_FEW_INCIDENTS = 5
_BATCH_ROWS = 1 << 14


@dataclass(frozen=True)
class Regression:
    what: str  # Holds no figure, and may be told to the coordinator.
    figures: str


class AcceptanceTest:
    def __init__(self, model: Model, records: Records, is_held_back: Array, binned: BinnedBatch | None = None) -> None:
        self.model, self._records, self._is_held_back = model, records, is_held_back
        self._binned = binned = Binner(model.feature_schema).encode(records.inputs) if binned is None else binned
        parts = [model.predict(binned.take(slice(at, at + _BATCH_ROWS))) for at in range(0, len(binned), _BATCH_ROWS)]
        fields = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("log_probs", "log_odds", "anomaly")
        )
        self.predictions = Predictions(next(fields), next(fields), next(fields), model.alert_thresholds)
        self._classes = records.labels.classes()
        last_times_s = records.inputs.last_times_s()
        self._times_s = np.arange(len(records)) * 1.0 if last_times_s is None else last_times_s

    def calibrate(self, requested: SiteThreshold | None) -> SiteThreshold:
        """Set the site's own threshold, by what `fedids calibrate` was last asked for, if it ever was."""
        quiet_s, is_unlabelled = requested.quiet_s if requested else (), self._records.is_unlabelled
        is_quiet = np.zeros(len(is_unlabelled), bool)
        for from_s, to_s in quiet_s:
            is_quiet |= is_unlabelled & (self._times_s >= from_s) & (self._times_s <= to_s)
        score_histograms, is_benign = ScoreHistograms(), is_quiet | (self._is_held_back & (self._classes == 0))
        # Rows that the model has learned from look too benign to it, so they too allow only a bounded move.
        is_doubtful = (is_unlabelled | (self._classes == 0)) & ~is_benign
        score_histograms.add(self.predictions.log_odds, self.predictions.anomaly, is_benign, is_doubtful)
        alert_thresholds, basis = score_histograms.alert_thresholds(
            self.model.alert_thresholds, (requested or self.model).alert_thresholds.budget
        )
        self.predictions = replace(self.predictions, alert_thresholds=alert_thresholds)
        return SiteThreshold(
            alert_thresholds=alert_thresholds, basis=basis, is_requested=requested is not None, quiet_s=quiet_s
        )

    def match_current_recall(self, current: "AcceptanceTest", own: SiteThreshold) -> SiteThreshold:
        """A threshold from few benign rows differs widely between trainings, and would make a sound model look worse.

        It is then lowered, within its bound, to catch what the current one does, if the site's benign rows allow that.
        """
        attacks, benign, old = self._is_held_back & (self._classes > 0), self._classes == 0, current.predictions.alerts
        is_well_founded = np.count_nonzero(self._is_held_back & benign) * own.alert_thresholds.budget >= ENOUGH_ALARMS
        if is_well_founded or not _is_worse(old[attacks], self.predictions.alerts[attacks], 0):
            return own
        matching = np.sort(self.predictions.log_odds[attacks])[-np.count_nonzero(old[attacks])] - 1e-6
        lowest = min(own.alert_thresholds.log_odds, self.model.alert_thresholds.min_log_odds)
        alert_thresholds = own.alert_thresholds.model_copy(update={"log_odds": float(max(matching, lowest))})
        lowered = replace(self.predictions, alert_thresholds=alert_thresholds)
        if _is_worse(~old[benign], ~lowered.alerts[benign], 0):
            return own
        self.predictions = lowered
        return own.model_copy(
            update={"alert_thresholds": alert_thresholds, "basis": f"{own.basis}, lowered to catch as much as before"}
        )

    def baseline(self) -> Baseline | None:
        rows = np.flatnonzero((self._classes == 0) | self._records.is_unlabelled)
        monitor, hosts = Monitor(self.model, only_learns=True), self._records.inputs.hosts
        for part in np.array_split(rows, 1 + len(rows) // _BATCH_ROWS) if len(rows) else ():
            times_s = np.nan_to_num(self._times_s[part])
            monitor.add(
                self._binned.bin_ids[part],
                self.predictions.take(part),
                hosts if hosts is None else hosts[part],
                times_s,
            )
        return monitor.baseline()

    def regressions(self, current: "AcceptanceTest", is_marked: Array, tolerance: Acceptance) -> list[Regression]:
        attacks, benign = (self._is_held_back & side for side in (self._classes > 0, self._classes == 0))
        alerts, new_alerts = current.predictions.alerts, self.predictions.alerts
        right, new_right = current._is_right(), self._is_right()
        confirmed = is_marked & (self._classes > 0)
        checks = [
            ("fewer attacks raise an alert", alerts, new_alerts, attacks, tolerance.max_fall_in_caught),
            ("more benign rows raise an alert", ~alerts, ~new_alerts, benign, tolerance.max_rise_in_false_alarms),
            ("fewer attacks get their right class", right, new_right, attacks, tolerance.max_fall_in_named),
            ("fewer benign rows get their right class", right, new_right, benign, tolerance.max_fall_in_named),
            ("confirmed alerts are missed", alerts, new_alerts, confirmed, tolerance.max_fall_in_caught),
        ]  # fmt: skip
        found = [
            Regression(what, f"right on {now[rows].mean():.1%}, not {old[rows].mean():.1%}")
            for what, old, now, rows, allowed in checks
            if _is_worse(old[rows], now[rows], allowed)
        ]
        # Incidents of a class that the current model could not name are what a new model is for.
        known = {*map(label_key, current.model.classes), UNKNOWN} if current.model.ensemble.classifiers else {UNKNOWN}
        before, after = current._incidents(known), self._incidents(known)
        if after > tolerance.max_factor_in_incidents * before + _FEW_INCIDENTS + 2 * np.sqrt(before):
            found.append(Regression("unlabelled rows make more incidents", f"{after:,}, not {before:,}"))
        return found

    def _is_right(self) -> Array:
        keys = [BENIGN_KEY, *map(label_key, self.model.classes[1:])]
        truth = self._records.labels.per_row(
            [keys.index(x.key) if x.key in keys else -1 for x in self._records.labels.distinct]
        )
        return np.asarray(truth == self.predictions.log_probs.argmax(axis=1))

    def _incidents(self, known: set[str]) -> int:
        """Among the unlabelled rows. A training's rows have no destinations, so a detector would count more."""
        is_counted = np.array([label_key(name) in known for name in (*self.model.classes, UNKNOWN)])
        rows = np.flatnonzero(self.predictions.alerts & self._records.is_unlabelled)
        rows = rows[is_counted[self.predictions.attack_classes(rows)]]
        if not len(rows):
            return 0
        times = Clock().read(np.nan_to_num(self._times_s))
        parties = _parties(self._records.take(rows))
        table = activity(parties, self.predictions.take(rows), times.own_s[rows], times.hours[rows])
        return sum(1 for _ in incident_times_s([Alarming.of(table, self.model, self.predictions.alert_thresholds)]))


def _parties(records: Records) -> pa.Table:
    """As much of them as a model's inputs still hold."""
    inputs = records.inputs
    hosts = np.zeros(len(records)) if inputs.hosts is None else inputs.hosts
    parties = {
        "source": hosts.astype(str),
        "destination": pa.repeat("", len(records)),
        "destination_port": np.full(len(records), np.nan),
    }
    if records.input_spec.kind == "flows" and set(FLOW_COLUMNS) <= set(inputs.columns.column_names):
        parties |= {name: inputs.columns[name] for name in FLOW_COLUMNS}
    return pa.table(parties)


def _is_worse(was_good: Array, is_good: Array, allowed_share: float) -> bool:
    """By more than the tolerance, and by more than two standard errors on top of it."""
    lost, gained = np.count_nonzero(was_good & ~is_good), np.count_nonzero(is_good & ~was_good)
    return bool(lost - gained > allowed_share * len(was_good) + 2 * np.sqrt(lost + gained))

"""`fedids calibrate`: replay a site's logs, and set its own threshold."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from fedids.errors import InputError, error_context, listed
from fedids.model import Model, Stream, model_file
from fedids.model.model import Predictions
from fedids.model.site_thresholds import ScoreHistograms, SiteThreshold, SiteThresholds
from fedids.model.thresholds import AlertThresholds
from fedids.parsing import times
from fedids.readers.table_files import read_table
from fedids.records import Choices
from fedids.records.loading import SiteFiles
from fedids.types import Array
from fedids_detect import scoring
from fedids_detect.alerts import triage
from fedids_detect.alerts.activity import Alarming, activity, incident_times_s, passes
from fedids_detect.alerts.allowlist import Allowlist
from fedids_detect.alerts.verdict_names import BENIGN
from fedids_detect.calibration.forecast import IncidentForecast, forecast
from fedids_detect.calibration.periods import Periods
from fedids_detect.calibration.spool import Spool
from fedids_detect.clock import Clock
from fedids_detect.drift.monitor import Baseline, Baselines, Monitor
from fedids_detect.state import samples
from fedids_detect.state.store import Store

_BUDGETS = np.geomspace(0.01, 1e-7, 51)  # Tried in turn, for a budget in incidents.
_MIN_COVERED_S = 600
_BATCH_ROWS = 1 << 16
_MIN_SILENCED = 5  # Fewer are stray false alarms, which a calibration is meant to silence.
# What is known of a record.
_UNLABELLED, _BENIGN, _ATTACK = -1, 0, 1


@dataclass(frozen=True)
class Count:
    incidents: int
    forecast: IncidentForecast | None  # None where the records have no times, or cover too little time.


@dataclass(frozen=True)
class CalibrationResult:
    alert_thresholds: AlertThresholds
    basis: str
    records: int
    days: float | None  # None where the records have no times.
    every: Count
    false: Count | None  # Among rows known to be benign, if there are any.
    is_met: bool
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class CalibrationOptions:
    budget: float | None = None
    incidents_a_day: float | None = None
    quiet: Sequence[str] = ()  # Each FROM..TO, or `all`.
    state: Path | None = None
    allow: Path | None = None


def calibrate(
    model_path: Path, paths: Sequence[Path], choices: Choices, request: CalibrationOptions
) -> CalibrationResult:
    if request.budget and request.incidents_a_day:
        raise InputError("give the budget either as a share of records or as incidents a day")
    model = model_file.load(model_path, own_threshold=False)
    stream = Stream(model)
    with closing(Spool()) as spool:
        replay = Replay(model, request, spool)
        source = SiteFiles(paths, choices)
        for table, classes in _labelled(model, source):
            replay.add(scoring.Scored.of(stream, table), classes)
        with error_context(source.name):
            source.labeller.notes()
            outcome = replay.outcome(source.notes)
        baseline = replay.baseline(outcome.alert_thresholds)
    if baseline:
        Baselines.save(model_path, model.sha256, baseline)
    own = SiteThreshold(
        alert_thresholds=outcome.alert_thresholds,
        basis=outcome.basis,
        is_requested=True,
        quiet_s=replay.quiet_periods(),
    )
    SiteThresholds.save(model_path, model.sha256, own)
    return outcome


class Replay:
    """Keeps histograms of the scores, and on disk what it takes to find incidents and a baseline at any threshold."""

    def __init__(self, model: Model, request: CalibrationOptions, spool: Spool) -> None:
        self._model = model
        self._request = request
        self._spool = spool
        self._allowlist = Allowlist(request.allow, model) if request.allow else None
        self._quiet = [_period(text) for text in request.quiet]
        self._marked = _marked(request.state) if request.state else {}
        self._score_histograms = ScoreHistograms()
        self._clock = Clock()
        self._periods = Periods()
        self._records = 0
        self._marked_records = 0
        self._has_times = True

    def add(self, scored: scoring.Scored, classes: Array) -> None:
        """`classes` are 0 for benign, -1 for none, and higher for attacks."""
        if not len(scored):
            return
        predictions = scored.predictions
        read = self._clock.read(scored.times_s())
        truth = self._truth(scored, np.sign(classes))
        table = activity(scored.parties(np.arange(len(scored))), predictions, read.own_s, read.hours)
        table = table.append_column("truth", pa.array(truth.astype(np.int8)))
        self._spool.add(_with_inputs(table, scored))

        is_heard = np.ones(len(scored), bool)
        if self._allowlist:
            is_heard = ~self._allowlist.allows(table, pa.chunked_array([self._model.classes]).take(table["attack"]))
        is_benign, is_unlabelled = is_heard & (truth == _BENIGN), is_heard & (truth == _UNLABELLED)
        self._score_histograms.add(predictions.log_odds, predictions.anomaly, is_benign, is_unlabelled)

        self._periods.add(read)
        self._records += len(scored)
        self._has_times &= scored.inputs.times_s is not None and not np.isnan(scored.inputs.times_s).all()

    def outcome(self, notes: Sequence[str]) -> CalibrationResult:
        wanted = self._request.incidents_a_day
        if not self._records:
            raise InputError("it holds no records")
        if wanted and not self._has_times:
            raise InputError("the records have no times, so the budget can only be a share of them")
        if self._request.state:
            found = f"Verdicts label {self._marked_records:,} of these records."
            notes = [*notes, found if self._marked_records else f"{found} They are found by host and time."]
        covered_s = sum(period.to_s - period.from_s for period in self._periods.covered())
        days = max(covered_s, _MIN_COVERED_S) / times.DAY_S
        budgets = _BUDGETS.tolist() if wanted else [self._request.budget or self._model.alert_thresholds.budget]
        candidates = [
            self._score_histograms.alert_thresholds(self._model.alert_thresholds, budget) for budget in budgets
        ]
        with closing(self._passing_any([alert_thresholds for alert_thresholds, _ in candidates])) as passing:
            first = self._first_within(passing, candidates, math.floor(wanted * days)) if wanted else candidates[0]
            alert_thresholds, basis = first or candidates[-1]
            return CalibrationResult(
                alert_thresholds=alert_thresholds,
                basis=basis,
                records=self._records,
                days=days if self._has_times else None,
                every=self._count(passing, alert_thresholds, [_UNLABELLED, _BENIGN, _ATTACK]),
                false=self._count(passing, alert_thresholds, [_BENIGN])
                if self._score_histograms.benign.any()
                else None,
                is_met=first is not None,
                notes=[*dict.fromkeys(notes), *self._on_silenced_attacks(alert_thresholds)],
            )

    def baseline(self, alert_thresholds: AlertThresholds) -> Baseline | None:
        """At the new threshold, because traffic that alarmed at the old one may be just what is now accepted."""
        monitor = Monitor(self._model, only_learns=True)
        for table in self._spool:
            table = table.filter(table["truth"].to_numpy() != _ATTACK)
            bin_ids = (
                table["codes"]
                .combine_chunks()
                .flatten()
                .to_numpy()
                .reshape(-1, len(self._model.feature_schema.columns))
            )
            no_log_probs = np.zeros((len(table), 0))
            predictions = Predictions(
                no_log_probs, table["log_odds"].to_numpy(), table["anomaly"].to_numpy(), alert_thresholds
            )
            hosts = table["host"].to_numpy() if "host" in table.column_names else None
            is_alarming = np.zeros(len(table), bool)
            is_alarming[Alarming.of(table, self._model, alert_thresholds, self._allowlist).rows] = True
            monitor.add(bin_ids, predictions, hosts, table["time_s"].to_numpy(), is_alarming)
        return monitor.baseline()

    def quiet_periods(self) -> tuple[tuple[float, float], ...]:
        """As far as the replay covered them: `all` does not vouch for later traffic, nor for logs that it lacked."""
        overlaps = (
            (max(from_s, period.from_s), min(to_s, period.to_s))
            for from_s, to_s in self._quiet
            for period in self._periods.covered()
        )
        return tuple((from_s, to_s) for from_s, to_s in overlaps if from_s <= to_s)

    def _truth(self, scored: scoring.Scored, truth: Array) -> Array:
        """The labels, and then what quiet periods and verdicts add to them."""
        times_s = scored.times_s()
        for from_s, to_s in self._quiet:
            truth = np.where((truth == _UNLABELLED) & (times_s >= from_s) & (times_s <= to_s), _BENIGN, truth)
        if self._marked and (keys := samples.record_keys(scored.inputs)) is not None:
            truth = np.array(list(map(self._marked.get, keys.tolist(), truth.tolist())))
            self._marked_records += sum(map(self._marked.__contains__, keys.tolist()))
        return truth

    def _on_silenced_attacks(self, alert_thresholds: AlertThresholds) -> list[str]:
        """One attack in a period that was declared quiet can lift the threshold above all attacks."""
        highest = 1 if self._model.ensemble.classifiers else 2  # The severity that this model can give.
        silenced = Counter[str]()
        for table in self._spool:
            benign = table.drop_columns("codes").filter(table["truth"].to_numpy() == _BENIGN)
            before = Alarming.of(benign, self._model, self._model.alert_thresholds, self._allowlist).table
            is_silenced = (before["severity"].to_numpy() == highest) & ~passes(before, alert_thresholds)
            silenced.update(before["class"].filter(is_silenced).to_pylist())
        if silenced.total() < _MIN_SILENCED:
            return []
        classes = listed(name for name, _ in silenced.most_common())
        return [
            f"{silenced.total():,} of the records given as benign raised the model's most serious alerts: {classes}."
            " The new threshold lets them pass, and so it will miss real attacks that score no higher."
            " If they were attacks, label them or leave their time out of --quiet, and calibrate again."
            " If they come from a few hosts, --allow costs less."
        ]

    def _passing_any(self, alarms: list[AlertThresholds]) -> Spool:
        lowest = {
            name: min(getattr(alert_thresholds, name) for alert_thresholds in alarms)
            for name in ("log_odds", "anomaly")
        }
        loosest = alarms[0].model_copy(update=lowest)
        passing = Spool()
        for table in self._spool:
            passing.add(table.drop_columns("codes").filter(passes(table, loosest)))
        return passing

    def _first_within(
        self, passing: Spool, candidates: list[tuple[AlertThresholds, str]], most: int
    ) -> tuple[AlertThresholds, str] | None:
        """Incidents that are known attacks are no burden, and must not raise the threshold."""
        tried = set()
        for alert_thresholds, basis in candidates:
            if (alert_thresholds.log_odds, alert_thresholds.anomaly) not in tried:
                tried.add((alert_thresholds.log_odds, alert_thresholds.anomaly))
                beyond = islice(self._incident_times_s(passing, alert_thresholds, [_UNLABELLED, _BENIGN]), most, None)
                if next(beyond, None) is None:
                    return alert_thresholds, basis
        return None

    def _count(self, passing: Spool, alert_thresholds: AlertThresholds, truths: list[int]) -> Count:
        times_s = np.fromiter(self._incident_times_s(passing, alert_thresholds, truths), float)
        return Count(len(times_s), forecast(times_s, self._periods.covered()) if self._has_times else None)

    def _incident_times_s(
        self, passing: Spool, alert_thresholds: AlertThresholds, truths: list[int]
    ) -> Iterator[float]:
        tables = (table.filter(np.isin(table["truth"], truths)) for table in passing)
        return incident_times_s(Alarming.of(table, self._model, alert_thresholds, self._allowlist) for table in tables)


def _with_inputs(table: pa.Table, scored: scoring.Scored) -> pa.Table:
    bin_ids = scored.rows.bin_ids
    table = table.append_column("codes", pa.FixedSizeListArray.from_arrays(bin_ids.ravel(), bin_ids.shape[1]))
    return table if scored.inputs.hosts is None else table.append_column("host", pa.array(scored.inputs.hosts))


def _marked(state: Path) -> dict[int, int]:
    """What analysts have said of records, by their keys."""
    marked: dict[int, int] = {}
    for verdict, table in triage.verdicts(Store.existing(state, read_only=True)):
        if (keys := samples.record_keys(samples.as_inputs(table))) is not None:
            marked |= dict.fromkeys(keys.tolist(), _BENIGN if verdict == BENIGN else _ATTACK)
    return marked


def _period(text: str) -> tuple[float, float]:
    if text.strip().casefold() == "all":
        return -math.inf, math.inf
    start, _, end = (pa.chunked_array([[part.strip()]]) for part in text.partition(".."))
    with error_context(f"--quiet {text}"):
        from_s, to_s = (
            times.parse_user_times(start, "from")[0],
            times.parse_user_times(end if ".." in text else start, "to", as_end=True)[0],
        )
        if not from_s < to_s:
            raise InputError("write a day, FROM..TO or all, such as 2024-01-29..2024-01-31")
    return from_s, to_s


def _labelled(model: Model, source: SiteFiles) -> Iterator[tuple[pa.Table, Array]]:
    if model.input_spec.kind == "flows":
        yield from ((record, part.labels.classes()) for part, record in source.flow_batches())
        return
    for file in source.files:
        with error_context(file):
            table = read_table(file)
            if reason := scoring.complaint(model, table.column_names):
                raise InputError(reason)
            table = table if (order := model.input_spec.time_order(table)) is None else table.take(order)
            classes = source.labeller.labels(table, model.input_spec).classes()
        for start in range(0, len(table), _BATCH_ROWS):
            yield table.slice(start, _BATCH_ROWS), classes[start : start + _BATCH_ROWS]

"""`fedids calibrate`: replay a site's logs, and set its own threshold."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fedids import model_file, times
from fedids.alarm import Alarm
from fedids.base import Array
from fedids.calibration import Evidence, Threshold, Thresholds
from fedids.errors import InputError, naming
from fedids.loading import Source
from fedids.model import UNKNOWN, Model, Stream, Verdicts
from fedids.readers import read_table
from fedids.records import Choices
from fedids_detect import review, samples, scoring
from fedids_detect.alerting import severities
from fedids_detect.allowlist import Allowlist
from fedids_detect.drift import Baselines, Monitor
from fedids_detect.incidents import Incidents
from fedids_detect.store import Store
from fedids_detect.verdict_names import BENIGN

_BUDGETS = np.geomspace(0.01, 1e-7, 51)  # Tried in turn, for a budget in incidents.
_BUCKET_S = 600
_MOST_PEAKS = 300_000
_BATCH_ROWS = 1 << 16


@dataclass(frozen=True)
class Outcome:
    alarm: Alarm
    basis: str
    records: int
    days: float | None  # None where the records have no times.
    incidents: int
    false_incidents: int | None  # Among rows known to be benign, if there are any.
    is_met: bool


@dataclass(frozen=True)
class Request:
    budget: float | None = None
    incidents_a_day: float | None = None
    quiet: Sequence[str] = ()  # Each FROM..TO, or `all`.
    state: Path | None = None
    allow: Path | None = None


def calibrate(model_path: Path, paths: Sequence[Path], choices: Choices, request: Request) -> Outcome:
    if request.budget and request.incidents_a_day:
        raise InputError("give the budget either as a share of records or as incidents a day")
    model = model_file.load(model_path, own_threshold=False)
    replay = Replay(model, request)
    for scored, classes in _scored(model, paths, choices):
        replay.add(scored, classes)
    outcome = replay.outcome()
    if baseline := replay.monitor.baseline():
        Baselines.keep(model_path, model.digest, baseline)
    own = Threshold(alarm=outcome.alarm, basis=outcome.basis, is_requested=True, quiet_s=replay.quiet_periods())
    Thresholds.keep(model_path, model.digest, own)
    return outcome


class Replay:
    """Keeps score histograms, and for incidents only each host's most suspicious records of every ten minutes."""

    def __init__(self, model: Model, request: Request) -> None:
        self._model, self._request, self._allowlist = model, request, Allowlist(request.allow)
        self._quiet = [_period(text) for text in request.quiet]
        self._evidence, self.monitor = Evidence(), Monitor(model, only_learns=True)
        self._peaks: list[pd.DataFrame] = []
        self._buckets: set[float] = set()
        self._records, self._has_times = 0, True
        self._marked: dict[tuple[float, float], int] = {}
        for verdict, table in review.verdicts(Store.existing(request.state)) if request.state else ():
            self._add_marked(verdict, table)

    def add(self, scored: scoring.Scored, classes: Array) -> None:
        """`classes` are 0 for benign, -1 for none, and higher for attacks."""
        verdicts, times_s, everything = scored.verdicts, scored.times_s(), np.arange(len(scored))
        for from_s, to_s in self._quiet:
            classes = np.where((classes < 0) & (times_s >= from_s) & (times_s <= to_s), 0, classes)
        if self._marked and scored.inputs.hosts is not None:
            keys = zip(scored.inputs.hosts.tolist(), times_s.tolist(), strict=True)
            classes = np.array([self._marked.get(key, own) for key, own in zip(keys, classes.tolist(), strict=True)])
        parties, attacks = scored.parties(everything), verdicts.chances[:, 1:].argmax(axis=1) + 1
        is_heard = ~self._allowlist.allows(parties, [self._model.classes[at] for at in attacks.tolist()])
        self._evidence.add(verdicts.log_odds, verdicts.anomaly, is_heard & (classes == 0), is_heard & (classes < 0))
        normal = np.flatnonzero(classes <= 0)
        hosts = scored.inputs.hosts
        self.monitor.add(
            scored.rows.codes[normal], verdicts.take(normal), None if hosts is None else hosts[normal], times_s[normal]
        )
        self._records += len(scored)
        self._has_times &= scored.inputs.times_s is not None and not np.isnan(scored.inputs.times_s).all()
        self._buckets.update(np.unique(times_s // _BUCKET_S).tolist())
        columns = {"log_odds": verdicts.log_odds, "anomaly": verdicts.anomaly, "time_s": times_s, "attack": attacks}
        columns["chance"] = verdicts.chances[:, 1:].max(axis=1)
        rows = parties.select(["source", "destination"]).to_pandas().assign(**columns, kind=np.sign(classes))[is_heard]
        self._peaks.append(_peaks(rows))
        if sum(map(len, self._peaks)) > 4 * _MOST_PEAKS:
            self._peaks = [_peaks(pd.concat(self._peaks, ignore_index=True))]

    def outcome(self) -> Outcome:
        federation, wanted, peaks = self._model.alarm, self._request.incidents_a_day, pd.concat(self._peaks)
        peaks = peaks.sort_values("time_s", kind="stable")
        if wanted and not self._has_times:
            raise InputError("the records have no times, so the budget can only be a share of them")
        days = self._days()
        # Incidents that are known attacks are no burden, and must not raise the threshold.
        burden = peaks[peaks["kind"] <= 0]
        for budget in _BUDGETS.tolist() if wanted else [self._request.budget or federation.budget]:
            alarm, basis = self._evidence.alarm(federation, budget)
            if is_met := not wanted or self._incidents(burden, alarm, wanted * days) <= wanted * days:
                break
        benign = peaks[peaks["kind"] == 0]
        return Outcome(
            alarm=alarm,
            basis=basis,
            records=self._records,
            days=days if self._has_times else None,
            incidents=self._incidents(peaks, alarm),
            false_incidents=self._incidents(benign, alarm) if len(benign) else None,
            is_met=is_met,
        )

    def quiet_periods(self) -> tuple[tuple[float, float], ...]:
        """As far as the replay covered them: `all` does not vouch for later traffic."""
        first_s, last_s = min(self._buckets) * _BUCKET_S, (max(self._buckets) + 1) * _BUCKET_S
        return tuple((max(from_s, first_s), min(to_s, last_s)) for from_s, to_s in self._quiet)

    def _add_marked(self, verdict: str, table: pa.Table) -> None:
        inputs = samples.as_inputs(table)
        if inputs.hosts is not None and inputs.times_s is not None:
            keys = zip(inputs.hosts.tolist(), inputs.times_s.tolist(), strict=True)
            self._marked |= dict.fromkeys(keys, int(verdict != BENIGN))

    def _days(self) -> float:
        """Without gaps of over a day, such as one wrong clock makes."""
        steps_s = np.diff(sorted(self._buckets)) * _BUCKET_S
        return float(steps_s[steps_s <= times.DAY_S].sum() + _BUCKET_S) / times.DAY_S

    def _incidents(self, peaks: pd.DataFrame, alarm: Alarm, enough: float = math.inf) -> int:
        chances = np.column_stack([peaks["chance"]] * 2)  # Only the likeliest attack's matters.
        verdicts = Verdicts(chances, peaks["log_odds"].to_numpy(), peaks["anomaly"].to_numpy(), alarm)
        names = np.where(
            peaks["log_odds"] > alarm.log_odds, np.array(self._model.classes, object)[peaks["attack"]], UNKNOWN
        )
        alarming, incidents = peaks.assign(name=names, severity=severities(self._model, verdicts)), Incidents([], 0)
        for record in alarming.loc[verdicts.alerts, ["name", "source", "destination", "time_s", "severity"]].to_numpy():
            if incidents.add(*record).id > enough:
                break
        return incidents.next_id


def _peaks(rows: pd.DataFrame) -> pd.DataFrame:
    groups = rows.groupby([rows["source"], rows["attack"], rows["kind"], rows["time_s"] // _BUCKET_S], sort=False)
    best = [rows.loc[groups[score].idxmax(), score].nlargest(_MOST_PEAKS).index for score in ("log_odds", "anomaly")]
    return rows.loc[best[0].union(best[1])]


def _period(text: str) -> tuple[float, float]:
    if text.strip().casefold() == "all":
        return -math.inf, math.inf
    start, _, end = (pa.chunked_array([[part.strip()]]) for part in text.partition(".."))
    with naming(f"--quiet {text}"):
        from_s, to_s = times.typed(start, "from")[0], times.typed(end if ".." in text else start, "to", as_end=True)[0]
        if not from_s < to_s:
            raise InputError("write a day, FROM..TO or all, such as 2024-01-29..2024-01-31")
    return from_s, to_s


def _scored(model: Model, paths: Sequence[Path], choices: Choices) -> Iterator[tuple[scoring.Scored, Array]]:
    stream, source = Stream(model), Source(paths, choices)
    for table, classes in _labelled(model, source):
        yield scoring.Scored.of(stream, table), classes
    with naming(source.name):
        source.labeller.notes()


def _labelled(model: Model, source: Source) -> Iterator[tuple[pa.Table, Array]]:
    if model.view.kind == "flows":
        yield from ((record, part.labels.classes()) for part, record in source.flow_batches())
        return
    for file in source.files:
        with naming(file):
            table = read_table(file)
            if reason := scoring.complaint(model, table.column_names):
                raise InputError(reason)
            table = table if (order := model.view.time_order(table)) is None else table.take(order)
            classes = source.labeller.labels(table, model.view).classes()
        for start in range(0, len(table), _BATCH_ROWS):
            yield table.slice(start, _BATCH_ROWS), classes[start : start + _BATCH_ROWS]

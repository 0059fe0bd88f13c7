"""`fedids detect`: each read's results, and the place after it, are stored in one transaction."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fedids.errors import InputError
from fedids.model import Stream
from fedids.readers.formats.base import Batch, Rejected
from fedids_detect import scoring
from fedids_detect.alerts.alerting import Alerting
from fedids_detect.drift.monitor import Monitor
from fedids_detect.model_choice import ModelChoice
from fedids_detect.monitoring.health import Health, joined
from fedids_detect.outputs import outbox, overwriting
from fedids_detect.outputs.formats import Format
from fedids_detect.outputs.score_log import ScoreLog
from fedids_detect.outputs.sinks import open_sink
from fedids_detect.sources import open_source
from fedids_detect.state import losses, retention
from fedids_detect.state.history_log import HistoryLog
from fedids_detect.state.samples import RecentSample
from fedids_detect.state.store import Store
from fedids_detect.timing import Timing
from fedids_detect.watched_file import WatchedFile

_PRUNE_S = 10.0

log = logging.getLogger("fedids")


@dataclass(frozen=True)
class Options:
    model: Path
    input: str
    out: str
    follow: bool = False
    state: Path | None = None
    format: Format = field(default_factory=Format)
    allow: Path | None = None
    scores: Path | None = None
    mqtt_authority: Path | None = None
    stall_s: float = 300
    keep_days: float = 30
    keep_mb: float = 500


class Detector:
    def __init__(self, options: Options, timing: Timing | None = None) -> None:
        self._options = options
        self._timing = timing or Timing()
        written = list(filter(None, [Path(options.out), options.scores]))
        overwriting.check_apart(written, list(filter(None, [options.model, Path(options.input), options.allow])))
        self._allowlist_file = WatchedFile(options.allow)
        self.store = store = Store(options.state)
        self._choice = ModelChoice(options.model, store)
        self._stream = Stream(self._choice.model)
        self._journal = HistoryLog(store, self._stream)
        self._monitor = self._new_monitor(store.fact("drift"))
        self._alerting = Alerting(store)
        self._alerting.allow(options.allow, self._choice.model)
        self._sample = RecentSample(store)
        if options.scores:
            overwriting.check_replaceable(options.scores, self._choice.model)
        self._scores = ScoreLog(options.scores, store)
        self._losses = losses.Losses(store)
        self._source = open_source(
            options.input,
            store,
            self._choice,
            self._losses,
            self._timing,
            follow=options.follow,
            authority=options.mqtt_authority,
        )
        self._alerting.is_live = self._source.is_live
        is_one_off = not (store.is_persistent or self._source.is_live)
        if is_one_off:
            overwriting.check_replaceable(Path(options.out), self._choice.model)
        sink = open_sink(options.out, options.mqtt_authority, afresh=is_one_off)
        self._outbox = outbox.Outbox(store, options.format, sink, self._timing.send_retry_s)
        self.health = Health(store, options.stall_s, is_live=self._source.is_live)
        self._allowlist_problem: str | None = None
        self._next_tick_s = self._next_prune_s = 0.0
        self._describe()
        self._commit_with_retry(self._save_classes)

    def run(self) -> None:
        """Until the input ends, or the process is stopped. A replay sends its alerts last, with their whole counts."""
        before = self.health.counts.copy()
        try:
            self._read_all()
            counts = self.health.counts - before
            if counts["rejected_lines"] and not self.health.counts["records"]:
                reason = self.store.execute("SELECT reason FROM rejected ORDER BY id DESC").fetchone()[0]
                raise InputError(f"{self._options.input}: none of its lines is a record; one {reason}")
            try:
                self._outbox.finish()
            finally:
                self._tick()
        except (SystemExit, KeyboardInterrupt):
            self._warn_of_unsent_alerts()
            raise
        if self._source.problem:
            raise InputError(self._source.problem)

    def _read_all(self) -> None:
        for batches in self._source.read():
            if batches is not None:
                self._take(batches)
            is_tick_due = time.monotonic() >= self._next_tick_s
            if self._source.is_live and (batches or self._outbox.problem or is_tick_due):
                self._outbox.send()
            if is_tick_due:
                self._tick()

    def _warn_of_unsent_alerts(self) -> None:
        if not self.store.is_persistent and (unsent := outbox.unsent(self.store)):
            log.warning("%d alerts were not sent, and are lost. With --state, they wait for the next start.", unsent)

    def _take(self, batches: list[Batch]) -> None:
        rejected: list[Rejected] = []
        for batch in batches:
            rejected += batch.rejected
            if len(batch.table):
                self._choice.prepare_for(batch.table.column_names)
                self._use_chosen_model()
            for scored in scoring.score(self._stream, batch.table, rejected):
                times_s = scored.times_s()
                is_alarming = self._alerting.add(scored, self.health.counts)
                self._monitor.add(scored.rows.bin_ids, scored.predictions, scored.inputs.hosts, times_s, is_alarming)
                self._sample.add(scored)
                self._scores.add(scored)
                self.health.arrived(len(scored.of_records.log_odds), times_s[-1])
        self._count_losses(len(rejected))
        parts = (self._scores, self._alerting, self._journal, self._sample, self._source, self._losses, self._choice)

        def save() -> None:
            for part in parts:
                part.save()
            self.health.save()
            self.store.set_aside(rejected)

        self._commit_with_retry(save)
        for part in parts:
            part.confirm()

    def _count_losses(self, rejected_lines: int) -> None:
        self.health.counts["lost_messages"] += sum(count or 0 for _, count in self._losses.unsaved)
        self.health.counts["rejected_lines"] += rejected_lines
        if rejected_lines:
            self._losses.add("lines that could not be read", rejected_lines, quietly=True)

    def _commit_with_retry(self, write: Callable[[], Any]) -> None:
        """Nothing more is read until it is stored, as when the disk is full."""
        has_failed = False
        while True:
            try:
                with self.store.transaction():
                    write()
            except OSError as error:
                if not self._source.is_live:
                    raise OSError(f"the results cannot be stored: {error}") from error
                if not has_failed:
                    log.warning("The results cannot be stored, so reading waits: %s", error)
                has_failed = True
                self.health.more["problem"] = f"the results cannot be stored: {error}"
                time.sleep(self._timing.tick_s)
            else:
                if has_failed:
                    self._describe()
                return

    def _tick(self) -> None:
        self._next_tick_s = time.monotonic() + self._timing.tick_s
        self._take_up_changes()
        self.health.tick()
        self._describe()
        self._commit_with_retry(self._tidy)

    def _tidy(self) -> None:
        self.health.save()
        self.store.set_fact("drift", self._monitor.state())
        if time.monotonic() >= self._next_prune_s:
            retention.prune(self.store, self._options.keep_days, self._options.keep_mb)
            self._next_prune_s = time.monotonic() + _PRUNE_S

    def _save_classes(self) -> None:
        """For `fedids alerts mark`, which has no model."""
        self.store.set_fact("classes", self._stream.model.classes)

    def _describe(self) -> None:
        model, drift = self._stream.model, self._monitor.facts()
        if drift["detected"] and not self.health.more.get("drift", drift)["detected"]:
            log.warning("The traffic has drifted, in: %s.", ", ".join(drift["features"]))
        problems = [self._source.problem, self._outbox.problem, self._choice.problem, self._allowlist_problem]
        self.health.more = {
            "model": model.version,
            "threshold": model.alert_thresholds.threshold,
            "drift": drift,
            **self._source.facts(),
            "problem": joined(problems),
        }
        self.health.has_losses = bool(losses.problems(self.store))

    def _take_up_changes(self) -> None:
        """What cannot be used is reported, and the detector goes on with what it has."""
        if self._allowlist_file.has_changed():
            self._take_up_allowlist()
        self._choice.take_up_changes()
        self._use_chosen_model()

    def _take_up_allowlist(self) -> None:
        try:
            self._alerting.allow(self._options.allow, self._stream.model)
        except InputError as error:
            log.warning("Going on as before: %s", error)
            self._allowlist_problem = f"the earlier allowlist stays in use: {error}"
        else:
            log.info("Took up the changed allowlist.")
            self._allowlist_problem = None

    def _use_chosen_model(self) -> None:
        if self._choice.model is not self._stream.model:
            self._stream = Stream(self._choice.model)
            self._journal.follow(self._stream)
            self._monitor = self._new_monitor(self._monitor.state())
            self._commit_with_retry(self._save_classes)
            if self._allowlist_problem:  # It may have named a class of this model.
                self._take_up_allowlist()

    def _new_monitor(self, state: Any) -> Monitor:
        model = self._choice.model
        monitor = Monitor(model, self._choice.baselines.by_model.get(model.sha256))
        monitor.restore(state)
        return monitor

"""`fedids detect`: each read's results, and the place after it, are stored in one transaction."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fedids import model_file
from fedids.calibration import Thresholds
from fedids.errors import InputError
from fedids.model import Stream
from fedids.readers.lines import Batch, Rejected
from fedids_detect import scoring
from fedids_detect.alerting import Alerting
from fedids_detect.allowlist import Allowlist
from fedids_detect.drift import Baselines, Monitor
from fedids_detect.formats import Format
from fedids_detect.health import Health
from fedids_detect.journal import Journal
from fedids_detect.outbox import Outbox
from fedids_detect.samples import RecentSample
from fedids_detect.score_log import ScoreLog
from fedids_detect.sinks import open_sink
from fedids_detect.sources import open_source
from fedids_detect.store import Store

_TICK_S = 1.0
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


class Watched:
    """Files that may be replaced while the detector runs."""

    def __init__(self, *paths: Path | None) -> None:
        self._paths = [path for path in paths if path]
        self._stamps = self._now()

    def has_changed(self) -> bool:
        earlier, self._stamps = self._stamps, self._now()
        return earlier != self._stamps

    def _now(self) -> list[tuple[int, ...]]:
        stamps: list[tuple[int, ...]] = []
        for path in self._paths:
            with suppress(OSError):
                stamps.append(((status := path.stat()).st_ino, status.st_size, status.st_mtime_ns))
        return stamps


class Detector:
    def __init__(self, options: Options) -> None:
        self._options, path = options, options.model
        self._model_files = Watched(path, Thresholds.path(path), Baselines.path(path))
        self._allowlist_file = Watched(options.allow)
        self._stream, allowlist = Stream(model_file.load(path)), Allowlist(options.allow)
        self.store = store = Store(options.state)
        self.health, self._journal = Health(store, options.stall_s), Journal(store, self._stream)
        self._alerting, self._sample, self._scores = (
            Alerting(store),
            RecentSample(store),
            ScoreLog(options.scores, store),
        )
        self._alerting.allowlist = allowlist
        self._monitor = Monitor(self._stream.model, Baselines.of(path).by_model.get(self._stream.model.digest))
        self._monitor.restore(store.fact("drift"))
        self._source = open_source(
            options.input,
            store,
            lambda columns: scoring.complaint(self._stream.model, columns),
            follow=options.follow,
            authority=options.mqtt_authority,
        )
        is_one_off = not (store.is_lasting or self._source.is_live)
        self._outbox = Outbox(store, options.format, open_sink(options.out, options.mqtt_authority, afresh=is_one_off))
        self._problem: str | None = None
        self._tick_s = self._prune_s = 0.0
        self._describe()
        self._insist(self._save_classes)

    def run(self) -> None:
        """Until the input ends, or the process is stopped. A replay sends its alerts last, with their whole counts."""
        before = self.health.counts.copy()
        for batches in self._source.read():
            if batches is not None:
                self._take(batches)
            if self._source.is_live and (batches or self._outbox.problem or time.monotonic() >= self._tick_s):
                self._outbox.send()
            if time.monotonic() >= self._tick_s:
                self._tick()
        counts = self.health.counts - before
        if counts["rejected_lines"] and not self.health.counts["records"]:
            reason = self.store.execute("SELECT reason FROM rejected ORDER BY id DESC").fetchone()[0]
            raise InputError(f"{self._options.input}: none of its lines is a record; one {reason}")
        self._outbox.send()
        self._tick()
        if self._outbox.problem:
            raise OSError(self._outbox.problem)
        if self._source.problem:
            raise InputError(self._source.problem)

    def _take(self, batches: list[Batch]) -> None:
        rejected: list[Rejected] = []
        for batch in batches:
            rejected += batch.rejected
            for scored in scoring.score(self._stream, batch.table, rejected):
                times_s = scored.times_s()
                self._alerting.add(scored, self.health.counts)
                self._monitor.add(scored.rows.codes, scored.verdicts, scored.inputs.hosts, times_s)
                self._sample.add(scored)
                self._scores.add(scored)
                is_flow = scored.model.view.kind == "flows"
                self.health.arrived(
                    len(scored), times_s[-1] + (scored.table["duration_s"][-1].as_py() if is_flow else 0)
                )
        self.health.counts["rejected_lines"] += len(rejected)
        parts = (self._scores, self._alerting, self._journal, self._sample, self._source)

        def save() -> None:
            for part in (*parts, self.health):
                part.save()
            self.store.set_aside(rejected)

        self._insist(save)
        for part in parts:
            part.confirm()

    def _insist(self, write: Callable[[], Any]) -> None:
        """Nothing more is read until it is stored, as when the disk is full."""
        while True:
            try:
                with self.store.transaction():
                    write()
            except OSError as error:
                if not self._source.is_live:
                    raise OSError(f"the results cannot be stored: {error}") from error
                if not self._problem:
                    log.warning("The results cannot be stored, so reading waits: %s", error)
                self._problem = self.health.more["problem"] = f"the results cannot be stored: {error}"
                time.sleep(_TICK_S)
            else:
                self._problem = None
                return

    def _tick(self) -> None:
        self._tick_s = time.monotonic() + _TICK_S
        self._take_up_changes()
        self.health.tick()
        self._describe()
        self._insist(self._tidy)

    def _tidy(self) -> None:
        self.health.save()
        self.store.set_fact("drift", self._monitor.state())
        if time.monotonic() >= self._prune_s:
            self.store.prune(self._options.keep_days, self._options.keep_mb)
            self._prune_s = time.monotonic() + _PRUNE_S

    def _save_classes(self) -> None:
        """For `fedids alerts mark`, which has no model."""
        self.store.set_fact("classes", self._stream.model.classes)

    def _describe(self) -> None:
        model, drift = self._stream.model, self._monitor.facts()
        if drift["detected"] and not self.health.more.get("drift", drift)["detected"]:
            log.warning("The traffic has drifted, in: %s.", ", ".join(drift["features"]))
        problem = self._source.problem or self._outbox.problem
        self.health.more = {
            "model": model.version,
            "threshold": model.alarm.threshold,
            "drift": drift,
            "problem": problem,
        }

    def _take_up_changes(self) -> None:
        """What cannot be used is reported, and the detector goes on with what it has."""
        path = self._options.model
        try:
            if self._allowlist_file.has_changed():
                self._alerting.allowlist = Allowlist(self._options.allow)
                log.info("Took up the changed allowlist.")
            if self._model_files.has_changed():
                model, state = model_file.load(path), self._monitor.state()
                if model.view != self._stream.model.view:
                    raise InputError(f"{path}: the new model reads another kind of input")
                self._monitor = Monitor(model, Baselines.of(path).by_model.get(model.digest))
                self._monitor.restore(state)
                self._stream = Stream(model)
                self._journal.follow(self._stream)
                self._insist(self._save_classes)
                log.info("Took up model %s, with its threshold at %.6g.", model.version, model.alarm.threshold)
        except InputError as error:
            log.warning("Going on as before: %s", error)

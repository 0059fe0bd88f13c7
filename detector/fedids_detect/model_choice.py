"""Which model scores. A new one takes over only when it can read the input, so that no swap costs a record."""

import logging
from collections.abc import Collection
from pathlib import Path

from fedids.errors import InputError
from fedids.model import Model, model_file
from fedids.model.site_thresholds import SiteThresholds
from fedids_detect import scoring
from fedids_detect.drift.monitor import Baselines
from fedids_detect.state.store import Store
from fedids_detect.watched_file import WatchedFile

log = logging.getLogger("fedids")


class ModelChoice:
    def __init__(self, path: Path, store: Store) -> None:
        self._path, self._store = path, store
        self._files = WatchedFile(path, SiteThresholds.path(path), Baselines.path(path))
        self.model, self.baselines = model_file.load(path), Baselines.load(path)
        self._waiting: tuple[Model, Baselines] | None = None
        self._columns: list[str] = store.fact("columns", [])  # Those of the input, when it was last scored.
        self._saved_columns = self._columns
        self.problem: str | None = None

    def complaint(self, columns: Collection[str]) -> str | None:
        """Why a reader should reject rows with these columns, if so. It keeps those that another model can score."""
        reason = scoring.complaint(self.model, columns)
        if not reason:
            self._columns = self._columns or list(columns)
        elif self._were_scored(columns) or (self._waiting and not scoring.complaint(self._waiting[0], columns)):
            return None
        return reason

    def prepare_for(self, columns: list[str]) -> None:
        """Before rows with these columns are scored. It raises InputError rather than let a wrong model reject them."""
        if self._waiting and not scoring.complaint(self._waiting[0], columns):
            self._switch(*self._waiting)
        reason = scoring.complaint(self.model, columns)
        if not reason:
            self._columns = columns
        elif self._were_scored(columns):
            raise InputError(
                f"{self._path}: this model cannot score the input that the last one did, because {reason}."
                " Nothing was lost: start again with a model that fits"
            )

    def take_up_changes(self) -> None:
        if not self._files.has_changed():
            return
        self._waiting = None
        try:
            model, baselines = model_file.load(self._path), Baselines.load(self._path)
            if not model.input_spec.is_same_input(self.model.input_spec):
                raise InputError(f"{self._path}: the new model reads another kind of input")
            if self._columns and (reason := self._newly_lacking(model)):
                self._waiting = model, baselines
                raise InputError(f"{self._path}: the new model cannot score this input, because {reason}")
        except InputError as error:
            log.warning("Going on as before: %s", error)
            self.problem = f"model {self.model.version} stays in use: {error}"
        else:
            self._switch(model, baselines)

    def save(self) -> None:
        if self._columns != self._saved_columns:
            self._store.set_fact("columns", self._columns)

    def confirm(self) -> None:
        self._saved_columns = self._columns

    def _newly_lacking(self, model: Model) -> str | None:
        fits_now = not scoring.complaint(self.model, self._columns)
        return scoring.complaint(model, self._columns) if fits_now else None

    def _were_scored(self, columns: Collection[str]) -> bool:
        return bool(self._columns) and set(self._columns) <= set(columns)

    def _switch(self, model: Model, baselines: Baselines) -> None:
        self.model, self.baselines = model, baselines
        self._waiting = self.problem = None
        log.info("Took up model %s, with its threshold at %.6g.", model.version, model.alert_thresholds.threshold)

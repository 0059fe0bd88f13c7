"""Whether a training is a full one or an update, so that it loses no class and leaves no site behind."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from pathlib import Path

import numpy as np

from fedids.errors import InputError, listed
from fedids.model import model_file
from fedids.records.labels.labels import label_key
from fedids_protocol.messages import SiteInfo
from fedids_protocol.queries.begin import Split
from fedids_server.checkpoint import Checkpoint
from fedids_server.service.jobs import folders
from fedids_server.service.jobs.known_classes import KnownClasses
from fedids_server.stages.incremental.state import IncrementalState
from fedids_server.stages.incremental.update import BaseModelState
from fedids_server.stages.schema.discovery import DiscoveredSchema
from fedids_server.training import TrainingResult

_SETTINGS_OF_AN_UPDATE = {"seed", "alarm_budget", "adaptation"}


class OtherKindError(Exception):
    """The training must begin again, as the kind that `Continuity.earlier` now gives."""


class Continuity:
    def __init__(
        self, folder: Path, job: folders.TrainingJob, sites: Collection[SiteInfo], tell: Callable[[str], None]
    ) -> None:
        self._folder, self._job, self._sites, self._tell = folder, job, sites, tell
        self._current = folders.adopted(folder)
        self._known = self._known_classes()
        if unknown := [name for name in job.forget if self._known.without([name]) == self._known]:
            known = listed(self._known.max_rows, 50) or "none"
            raise InputError(f"--forget: the model has no attack class {listed(unknown)} (it has {known})")
        self._known = self._known.without(job.forget)
        self._has_tried_in_full = False
        self.earlier: BaseModelState | None = None  # The model to update, or None for a full training.

    def begin(self, *, was_update: bool | None) -> None:
        """A training that is resumed stays the kind that it was."""
        if was_update is not None:
            self.earlier = self._updatable if was_update else None
        elif not self._job.is_update:
            return
        elif behind := folders.left_behind_by_updates(self._folder):
            self._tell(f"{', '.join(behind)} refused the last update, so this is a full training.")
        elif self._updatable is None:
            self._tell("There is no model with a plain head to update, so this is a full training.")
        else:
            self.earlier = self._updatable

    def review_schema(self, discovered: DiscoveredSchema) -> None:
        global_schema = discovered.global_schema
        present = {label_key(global_schema.classes[position]) for position in global_schema.class_of.values()}
        withdrawn = [name for name in discovered.withdrawn if label_key(name) not in present]
        if self.earlier is None:
            self._has_tried_in_full = True
            rows = dict(zip(global_schema.classes, global_schema.class_rows, strict=True))
            self._keep(self._known.without(withdrawn).lost(rows if global_schema.is_supervised else {}))
            if dropped := [name for name in (*self._job.forget, *withdrawn) if label_key(name) not in present]:
                self._tell(f"Dropped on purpose: {listed(dropped)}.")
            if learned := [name for name in self._job.forget if label_key(name) in present]:
                self._tell(f"Some site still has rows of {listed(learned)}, so the model learns from those.")
        elif lacking := self._known.without([*global_schema.classes, *withdrawn]).max_rows:
            raise _loss(list(lacking))
        elif set(map(label_key, withdrawn)) & set(map(label_key, global_schema.classes)):
            if self._has_tried_in_full:
                self._tell(f"A site has withdrawn {listed(withdrawn)}, which stays until there is a full training.")
                return
            self._tell(f"A site has withdrawn {listed(withdrawn)}, so this is a full training.")
            self.earlier = None
            raise OtherKindError

    def review_outcome(self, outcome: TrainingResult, checkpoint: Checkpoint) -> KnownClasses:
        """What the new model knows. A site that left after the survey may have taken a class's rows with it."""
        known = self._known.after(outcome.discovered.global_schema)
        if self.earlier or not checkpoint.dropped:
            return known
        rows = _rows_left(outcome, checkpoint)
        self._keep(self._known.without(outcome.discovered.withdrawn).lost(rows))
        if unlearned := known.lost(rows):
            self._tell(f"The rows of {listed(unlearned)} went with a site that left, so the model has not learned it.")
        return known.without(unlearned)

    def _keep(self, lost: list[str]) -> None:
        """An update keeps a class without its rows, and takes the place of a full training that would lose one."""
        if not lost:
            return
        earlier = self._updatable
        if not earlier or self._job.forget or not self._can_stand_in(earlier):
            raise _loss(lost)
        self._tell(
            f"The sites that are here have too few rows of {listed(lost)} to learn it again, so this is an update,"
            " which keeps it. To drop a class on purpose, train with --forget CLASS."
        )
        self.earlier = earlier
        raise OtherKindError

    def _can_stand_in(self, earlier: BaseModelState) -> bool:
        model = earlier.model
        asked, had = (
            it.model_dump(exclude=_SETTINGS_OF_AN_UPDATE)
            for it in (self._job.settings, earlier.incremental_state.settings)
        )
        fits = all(
            site.input_spec.serves(model.input_spec) and set(site.columns) >= set(model.feature_schema.sources)
            for site in self._sites
        )
        return fits and (self._job.is_update or asked == had)

    @cached_property
    def _updatable(self) -> BaseModelState | None:
        if self._current and (incremental_state := IncrementalState.read(self._current.path / "memory.json")):
            return BaseModelState(model_file.load(self._current.path / "model.fedids"), incremental_state)
        return None

    def _known_classes(self) -> KnownClasses:
        """Those of the current model, and of any later one that a site uses: the coordinator may have lost it."""
        known, current = KnownClasses(max_rows={}), self._current
        if current:
            known = KnownClasses.read(current.path / "classes.json") or _of_released(current)
        number = current.number if current else 0
        return known.with_names(name for site in self._sites if (site.in_use or 0) >= number for name in site.attacks)


def _of_released(training: folders.TrainingFolder) -> KnownClasses:
    """The first release wrote no classes.json."""
    return (
        KnownClasses.of(training.offer().begin.global_schema)
        if training.offer_file.exists()
        else KnownClasses(max_rows={})
    )


def _rows_left(outcome: TrainingResult, checkpoint: Checkpoint) -> Mapping[str, float]:
    """Each class's rows in the survey, times the share of its held-back rows that were still there at the end."""
    global_schema, counted = outcome.discovered.global_schema, np.array(checkpoint.split_rows)
    held_back, at_the_end = counted[Split.VALIDATION], np.sum(outcome.evaluation.fused.confusion, axis=1)
    share = np.where(held_back > 0, at_the_end / np.maximum(held_back, 1), counted.any(axis=0))
    rows = share * np.minimum(global_schema.class_rows, counted.sum(axis=0))
    return dict(zip(global_schema.classes, rows.tolist(), strict=True))


def _loss(names: list[str]) -> InputError:
    return InputError(
        f"the new model would forget {listed(names, 50)}, of which the sites that are here have too few rows;"
        " bring the rows back, or drop each such class on purpose with --forget CLASS"
    )

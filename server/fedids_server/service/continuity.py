"""Whether a training is a full one or an update, so that it loses no class and leaves no site behind."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from pathlib import Path

import numpy as np

from fedids import model_file
from fedids.errors import InputError, listed
from fedids.labels import label_key
from fedids_protocol.messages import Introduction
from fedids_protocol.questions.learning import Part
from fedids_server.checkpoint import Checkpoint
from fedids_server.memory import Memory
from fedids_server.service import orders
from fedids_server.service.known_classes import KnownClasses
from fedids_server.stages.survey import Surveyed
from fedids_server.stages.update import Earlier
from fedids_server.training import Outcome

_SETTINGS_OF_AN_UPDATE = {"seed", "alarm_budget", "adaptation"}


class OtherKindError(Exception):
    """The training must begin again, as the kind that `Continuity.earlier` now gives."""


class Continuity:
    def __init__(
        self, folder: Path, order: orders.Order, sites: Collection[Introduction], tell: Callable[[str], None]
    ) -> None:
        self._folder, self._order, self._sites, self._tell = folder, order, sites, tell
        self._current = orders.adopted(folder)
        self._known = self._known_classes()
        if unknown := [name for name in order.forget if self._known.without([name]) == self._known]:
            known = listed(self._known.most_rows, 50) or "none"
            raise InputError(f"--forget: the model has no attack class {listed(unknown)} (it has {known})")
        self._known = self._known.without(order.forget)
        self._has_tried_in_full = False
        self.earlier: Earlier | None = None  # The model to update, or None for a full training.

    def begin(self, *, was_update: bool | None) -> None:
        """A training that is resumed stays the kind that it was."""
        if was_update is not None:
            self.earlier = self._updatable if was_update else None
        elif not self._order.is_update:
            return
        elif behind := orders.left_behind_by_updates(self._folder):
            self._tell(f"{', '.join(behind)} refused the last update, so this is a full training.")
        elif self._updatable is None:
            self._tell("There is no model with a plain head to update, so this is a full training.")
        else:
            self.earlier = self._updatable

    def review_survey(self, surveyed: Surveyed) -> None:
        plan = surveyed.plan
        present = {label_key(plan.classes[position]) for position in plan.class_of.values()}
        withdrawn = [name for name in surveyed.withdrawn if label_key(name) not in present]
        if self.earlier is None:
            self._has_tried_in_full = True
            rows = dict(zip(plan.classes, plan.class_rows, strict=True))
            self._keep(self._known.without(withdrawn).lost(rows if plan.is_supervised else {}))
            if dropped := [name for name in (*self._order.forget, *withdrawn) if label_key(name) not in present]:
                self._tell(f"Dropped on purpose: {listed(dropped)}.")
            if learned := [name for name in self._order.forget if label_key(name) in present]:
                self._tell(f"Some site still has rows of {listed(learned)}, so the model learns from those.")
        elif lacking := self._known.without([*plan.classes, *withdrawn]).most_rows:
            raise _loss(list(lacking))
        elif set(map(label_key, withdrawn)) & set(map(label_key, plan.classes)):
            if self._has_tried_in_full:
                self._tell(f"A site has withdrawn {listed(withdrawn)}, which stays until there is a full training.")
                return
            self._tell(f"A site has withdrawn {listed(withdrawn)}, so this is a full training.")
            self.earlier = None
            raise OtherKindError

    def review_outcome(self, outcome: Outcome, checkpoint: Checkpoint) -> KnownClasses:
        """What the new model knows. A site that left after the survey may have taken a class's rows with it."""
        known = self._known.after(outcome.surveyed.plan)
        if self.earlier or not checkpoint.dropped:
            return known
        rows = _rows_left(outcome, checkpoint)
        self._keep(self._known.without(outcome.surveyed.withdrawn).lost(rows))
        if unlearned := known.lost(rows):
            self._tell(f"The rows of {listed(unlearned)} went with a site that left, so the model has not learned it.")
        return known.without(unlearned)

    def _keep(self, lost: list[str]) -> None:
        """An update keeps a class without its rows, and takes the place of a full training that would lose one."""
        if not lost:
            return
        earlier = self._updatable
        if not earlier or self._order.forget or not self._can_stand_in(earlier):
            raise _loss(lost)
        self._tell(
            f"The sites that are here have too few rows of {listed(lost)} to learn it again, so this is an update,"
            " which keeps it. To drop a class on purpose, train with --forget CLASS."
        )
        self.earlier = earlier
        raise OtherKindError

    def _can_stand_in(self, earlier: Earlier) -> bool:
        model = earlier.model
        asked, had = (
            it.model_dump(exclude=_SETTINGS_OF_AN_UPDATE) for it in (self._order.settings, earlier.memory.settings)
        )
        fits = all(site.view == model.view and set(site.columns) >= set(model.space.sources) for site in self._sites)
        return fits and (self._order.is_update or asked == had)

    @cached_property
    def _updatable(self) -> Earlier | None:
        if self._current and (memory := Memory.read(self._current.path / "memory.json")):
            return Earlier(model_file.load(self._current.path / "model.fedids"), memory)
        return None

    def _known_classes(self) -> KnownClasses:
        """Those of the current model, and of any later one that a site uses: the coordinator may have lost it."""
        known, current = KnownClasses(most_rows={}), self._current
        if current:
            known = KnownClasses.read(current.path / "classes.json") or _of_released(current)
        number = current.number if current else 0
        return known.with_names(name for site in self._sites if (site.in_use or 0) >= number for name in site.attacks)


def _of_released(training: orders.TrainingFolder) -> KnownClasses:
    """The first release wrote no classes.json."""
    return KnownClasses.of(training.offer().begin.plan) if training.offer_file.exists() else KnownClasses(most_rows={})


def _rows_left(outcome: Outcome, checkpoint: Checkpoint) -> Mapping[str, float]:
    """Each class's rows in the survey, times the share of its held-back rows that were still there at the end."""
    plan, counted = outcome.surveyed.plan, np.array(checkpoint.part_rows)
    held_back, at_the_end = counted[Part.VALIDATION], np.sum(outcome.evaluation.fused.confusion, axis=1)
    share = np.where(held_back > 0, at_the_end / np.maximum(held_back, 1), counted.any(axis=0))
    rows = share * np.minimum(plan.class_rows, counted.sum(axis=0))
    return dict(zip(plan.classes, rows.tolist(), strict=True))


def _loss(names: list[str]) -> InputError:
    return InputError(
        f"the new model would forget {listed(names, 50)}, of which the sites that are here have too few rows;"
        " bring the rows back, or drop each such class on purpose with --forget CLASS"
    )

"""A new model beside the current one, on the site's own held-back rows."""

from dataclasses import dataclass

import numpy as np

from fedids.base import Array
from fedids.labels import BENIGN_KEY, label_key
from fedids.model import Model
from fedids.records import Records
from fedids.space import Coder
from fedids_client.service.policy import Acceptance


@dataclass(frozen=True)
class Setback:
    what: str  # Holds no figure, and may be told to the coordinator.
    before: float
    after: float


def setbacks(current: Model, new: Model, records: Records, held_back: Array, tolerance: Acceptance) -> list[Setback]:
    keys = np.array([label.key for label in records.labels.distinct], object)[records.labels.index[held_back]]
    attacks = keys != BENIGN_KEY
    (alerts, right), (new_alerts, new_right) = (_verdicts(model, records, held_back, keys) for model in (current, new))
    checks = [
        ("fewer attacks raise an alert", alerts[attacks], new_alerts[attacks], tolerance.max_fall_in_caught),
        (
            "more benign rows raise an alert",
            ~alerts[~attacks],
            ~new_alerts[~attacks],
            tolerance.max_rise_in_false_alarms,
        ),
        ("fewer attacks get their right class", right[attacks], new_right[attacks], tolerance.max_fall_in_named),
        ("fewer benign rows get their right class", right[~attacks], new_right[~attacks], tolerance.max_fall_in_named),
    ]
    return [Setback(what, old.mean(), now.mean()) for what, old, now, allowed in checks if _is_worse(old, now, allowed)]


def _verdicts(model: Model, records: Records, rows: Array, keys: Array) -> tuple[Array, Array]:
    """Which rows raise an alert, and which get their right class."""
    scores = model.score_coded(Coder(model.space).code(records.inputs).take(rows))
    key_of = {name: label_key(name) for name in model.classes} | {model.classes[0]: BENIGN_KEY}
    return scores["alert"].to_numpy(bool), scores["prediction"].map(key_of).to_numpy(object) == keys


def _is_worse(was_good: Array, is_good: Array, allowed_share: float) -> bool:
    """By more than the tolerance, and by more than two standard errors on top of it."""
    lost, gained = np.count_nonzero(was_good & ~is_good), np.count_nonzero(is_good & ~was_good)
    return bool(lost - gained > allowed_share * len(was_good) + 2 * np.sqrt(lost + gained))

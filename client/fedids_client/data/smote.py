"""Synthetic rows for a site's small classes."""

import numpy as np
from imblearn.over_sampling import SMOTE, SMOTEN, SMOTENC

from fedids.features.schema import BinnedBatch
from fedids.types import Array

_NEIGHBOURS = 5
_MAX_FOR_A_REAL_ROW = 3
_MAX_CLASS_ROWS = 1_000


def synthetic_rows(rows: BinnedBatch, classes: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """Codes and classes of rows between a class's neighbours. Categories are copied, never blended."""
    counts = np.bincount(classes)
    goals = np.minimum(counts * (1 + _MAX_FOR_A_REAL_ROW), min(counts.max(initial=0), _MAX_CLASS_ROWS))
    small = np.flatnonzero((counts > _NEIGHBOURS) & (goals > counts))
    if not len(small):
        return rows.bin_ids[:0], classes[:0]

    is_category = [column.kind == "category" for column in rows.feature_schema.columns]
    options = {
        "sampling_strategy": {int(name): int(goals[name]) for name in small},
        "k_neighbors": _NEIGHBOURS,
        "random_state": int(random.integers(2**31)),
    }
    if all(is_category):
        smote = SMOTEN(**options)
    else:
        smote = SMOTENC(is_category, **options) if any(is_category) else SMOTE(**options)
    # imbalanced-learn wants a second class to be present, and a few rows of the largest will do.
    used = np.concatenate([np.flatnonzero(np.isin(classes, small)), np.flatnonzero(classes == counts.argmax())[:10]])
    bin_ids, made = smote.fit_resample(rows.bin_ids[used].astype(np.float64), classes[used])
    return np.rint(bin_ids[len(used) :].astype(np.float64)).astype(np.uint8), made[len(used) :]

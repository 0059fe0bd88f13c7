"""SMOTE (Chawla et al., 2002): synthetic rows for a site's small classes."""

from typing import NamedTuple

import numpy as np

from fedids.features.schema import BinnedBatch
from fedids.types import IntArray, UInt8Array

_NEIGHBOURS = 5
_MAX_SYNTHETIC_PER_REAL_ROW = 3
_MAX_CLASS_ROWS = 1_000  # No class is filled up beyond this, or beyond the site's largest class.
_LARGEST_CLASS_ROWS = 10  # imbalanced-learn wants a second class to be present, and so few of the largest will do.


class SyntheticRows(NamedTuple):
    """Made-up rows.

    Attributes:
        bin_ids: (rows, columns).
        classes: (rows,).
    """

    bin_ids: UInt8Array
    classes: IntArray


def synthetic_rows(rows: BinnedBatch, classes: IntArray, random: np.random.Generator) -> SyntheticRows:
    """Interpolate between the bins of neighbouring rows of each small class. Categories are copied, never blended."""
    counts = np.bincount(classes)
    max_rows = min(counts.max(initial=0), _MAX_CLASS_ROWS)
    targets = np.minimum(counts * (1 + _MAX_SYNTHETIC_PER_REAL_ROW), max_rows)
    small_classes = np.flatnonzero((counts > _NEIGHBOURS) & (targets > counts))
    if not len(small_classes):
        return SyntheticRows(rows.bin_ids[:0], classes[:0])

    from imblearn.over_sampling import SMOTE, SMOTEN, SMOTENC  # Slow to import, and often not needed.

    options = {
        "sampling_strategy": {int(small): int(targets[small]) for small in small_classes},
        "k_neighbors": _NEIGHBOURS,
        "random_state": int(random.integers(2**31)),
    }
    is_category = [column.kind == "category" for column in rows.feature_schema.columns]
    if all(is_category):
        smote = SMOTEN(**options)
    elif any(is_category):
        smote = SMOTENC(is_category, **options)
    else:
        smote = SMOTE(**options)

    small_rows = np.flatnonzero(np.isin(classes, small_classes))
    large_rows = np.flatnonzero(classes == counts.argmax())[:_LARGEST_CLASS_ROWS]
    real = np.concatenate([small_rows, large_rows])
    all_bins, all_classes = smote.fit_resample(rows.bin_ids[real].astype(np.float64), classes[real])
    new_bins = all_bins[len(real) :].astype(np.float64)  # The real rows come back first.
    return SyntheticRows(np.rint(new_bins).astype(np.uint8), all_classes[len(real) :])

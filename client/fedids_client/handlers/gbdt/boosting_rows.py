"""What XGBoost and LightGBM are both given, to boost on from the global model."""

from typing import NamedTuple

from fedids.types import FloatArray, IntArray, UInt8Array

# These shape the proposed structures only. The libraries' leaf weights are discarded.
LEARNING_RATE = 0.15
L2_PENALTY = 0.3
COLUMNS_PER_SPLIT = 0.7  # As a fraction.
THREADS = 1  # As for the rest of a site's work, so that a deployment repeats its simulation exactly.


class BoostingRows(NamedTuple):
    """A site's rows.

    Attributes:
        bin_ids: (rows, columns).
        classes: (rows,).
        sample_weight: (rows,), on a scale where the federation's mean real row weighs 1.
        logits: (rows, classes): the global model's, so that new trees go where it errs.
    """

    bin_ids: UInt8Array
    classes: IntArray
    sample_weight: FloatArray
    logits: FloatArray

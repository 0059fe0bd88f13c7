"""Column importance: how far a model's predictions move when a column is set to its usual value."""

from typing import NamedTuple

import numpy as np

from fedids.model import Model
from fedids.model.explain import with_each_column_usual
from fedids.types import FloatArray
from fedids_client.data.splits import Examples

_MAX_CELLS = 6_000  # Rows times columns, since each pair takes one prediction.
_MIN_ROWS = 10


class Importance(NamedTuple):
    """Sums over a sample of rows.

    Attributes:
        by_column: (columns,): the total variation distance between the class probabilities before and after.
        rows: The sample's size.
    """

    by_column: FloatArray
    rows: int


NO_IMPORTANCE = Importance(np.zeros(0), 0)


def column_importance(
    model: Model, examples: Examples, log_probs: FloatArray, random: np.random.Generator
) -> Importance:
    """Measure it on a sample of the examples, whose (rows, classes) `log_probs` under the model are given."""
    columns = len(model.feature_schema.columns)
    # Weighted sampling without replacement, because otherwise benign rows alone would decide.
    sample_keys = random.exponential(1 / examples.sample_weight)
    sample = np.argsort(sample_keys)[: max(_MIN_ROWS, _MAX_CELLS // columns)]

    changed_rows = with_each_column_usual(examples.rows.take(sample))
    after = np.exp(model.predict(changed_rows).log_probs).reshape(len(sample), columns, log_probs.shape[1])
    before = np.exp(log_probs[sample])[:, None]
    return Importance((np.abs(after - before) / 2).sum(axis=(0, 2)), len(sample))

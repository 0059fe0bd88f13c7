"""What a site holds back even from a masked sum, whatever its policy approves. docs/privacy.md explains each."""

from collections.abc import Mapping

import numpy as np

from fedids.features.binning import BINS
from fedids.parsing.private_text import is_address
from fedids.types import Array
from fedids_protocol.query import MIN_ROWS


def is_rare(rows: int) -> bool:
    return rows < MIN_ROWS


def countable(rows_by_value: Mapping[str, int]) -> list[str]:
    """The first values that are neither rare nor addresses, as many as a column has codes for."""
    return [word for word, rows in rows_by_value.items() if not is_rare(rows) and not is_address(word)][: BINS - 1]


def without_tails(values: Array) -> Array:
    """Pull the few lowest and highest numbers in to the next ones. Too few numbers become gaps."""
    present = np.sort(values[~np.isnan(values)])
    if len(present) < 2 * MIN_ROWS:
        return np.full_like(values, np.nan)
    return np.asarray(np.clip(values, present[MIN_ROWS - 1], present[-MIN_ROWS]))

"""Which of a site's rows are equal."""

import numpy as np
import pandas as pd

from fedids.parsing import cells
from fedids.records import Records
from fedids.types import Array


def row_identities(records: Records, columns: list[str]) -> Array:
    """A number that rows share where they are equal in these columns."""
    identities = np.zeros(len(records), np.uint64)
    for name in columns:
        values, text = cells.numbers_and_text(records.inputs.columns[name])
        values = cells.categories(records.inputs.columns[name]).hashes() if text else np.nan_to_num(values, nan=-np.pi)
        identities = pd.util.hash_array(identities ^ pd.util.hash_array(values + 0.0))
    return identities

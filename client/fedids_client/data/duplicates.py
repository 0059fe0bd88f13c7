"""Finding and merging a site's equal rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fedids.parsing import cells
from fedids.records import Records
from fedids.types import BoolArray, FloatArray, IntArray, UInt8Array, UInt64Array

_MISSING = -np.pi  # Stands for a missing number, since NaNs need not hash alike. No sensor writes it.


def row_identities(records: Records, columns: list[str]) -> UInt64Array:
    """(rows,): a hash that rows share where they are equal in these columns, however their numbers are spelt."""
    identities = np.zeros(len(records), np.uint64)
    for name in columns:
        column = records.inputs.columns[name]
        parsed = cells.numbers_and_text(column)
        values = cells.categories(column).hashes() if parsed.text else np.nan_to_num(parsed.values, nan=_MISSING)
        identities = pd.util.hash_array(identities ^ pd.util.hash_array(values + 0.0))  # The sum turns -0.0 into 0.0.
    return identities


def is_repeat(identities: UInt64Array, classes: IntArray) -> BoolArray:
    """(rows,): whether an earlier row has the same identity and class."""
    return np.asarray(pd.DataFrame({"row": identities, "class": classes}).duplicated())


def rank_in_class(classes: IntArray) -> IntArray:
    """(rows,): how many earlier rows have the same class."""
    return np.asarray(pd.Series(classes).groupby(classes).cumcount())


@dataclass(frozen=True)
class MergedRows:
    """Distinct pairs of bins and class. Real traffic is full of repeats, so trees are fitted on far fewer rows.

    Attributes:
        bin_ids: (distinct rows, columns).
        classes: (distinct rows,).
        sample_weight: (distinct rows,): that of all the rows that each stands for.
    """

    bin_ids: UInt8Array
    classes: IntArray
    sample_weight: FloatArray


def merge_equal_rows(bin_ids: UInt8Array, classes: IntArray, sample_weight: FloatArray) -> MergedRows:
    """Merge the rows of a class that have the same (rows, columns) bins, in order of first appearance."""
    table = pd.DataFrame(np.column_stack([bin_ids, classes.astype(np.uint8)]))
    groups, _ = pd.factorize(pd.util.hash_pandas_object(table, index=False))
    _, first_rows = np.unique(groups, return_index=True)
    return MergedRows(bin_ids[first_rows], classes[first_rows], np.asarray(np.bincount(groups, sample_weight), float))

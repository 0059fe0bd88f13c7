"""What a site's data would contribute, worked out by the same safeguards that a training uses."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from fedids.parsing import cells
from fedids.records import Records
from fedids_client.privacy import suggestions, suppression
from fedids_client.privacy.shared_values import approved_values


@dataclass(frozen=True)
class Preview:
    class_rows: dict[str, int]
    values: dict[str, list[str]]  # By column, the values or words that are counted.
    columns: dict[str, str]  # The most that a coordinator can get of each, as part of a sum.


def preview(records: Records) -> Preview:
    rows = Counter(records.labels.index.tolist())
    values = {
        column: sorted(word or "(empty)" for word in suppression.countable(approved_values(records, column, counts)))
        for column, counts in suggestions.word_columns(records).items()
    }
    used = records.take(np.flatnonzero(suggestions.used_rows(records)))
    return Preview(
        {label.spelling: rows[at] for at, label in enumerate(records.labels.distinct)},
        values,
        {column: _told(used, column, values.get(column, [])) for column in records.inputs.columns.column_names},
    )


def _told(records: Records, column: str, values: list[str]) -> str:
    told = []
    clipped = suppression.without_tails(cells.numbers_and_text(records.inputs.columns[column]).values)
    if not np.isnan(clipped).all():
        told.append(f"counts of numbers in ranges, from {np.nanmin(clipped):.6g} to {np.nanmax(clipped):.6g}")
    if values:
        kind = "words" if column in records.text else "values"
        told.append(f"counts of these {kind}, as hashes that can be guessed: {', '.join(values)}")
    return "; or ".join(told) or "only its name, and counts of its kinds of cell"

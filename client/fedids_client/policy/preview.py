"""`fedids site preview`: what a site's data would contribute, by the same safeguards that a training uses."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from fedids.parsing import cells
from fedids.records import Records
from fedids_client.privacy import suggestions, suppression
from fedids_client.privacy.shared_values import approved_values


@dataclass(frozen=True)
class Preview:
    """What a coordinator can learn of a site's data, and then only as part of a total.

    Attributes:
        class_rows: The number of rows of each class.
        values: By column, the values or words that are counted.
        columns: By column, a description of the most that is revealed.
    """

    class_rows: dict[str, int]
    values: dict[str, list[str]]
    columns: dict[str, str]


def preview(records: Records) -> Preview:
    """Preview records that have been restricted to the approved names."""
    label_rows = Counter(records.labels.index.tolist())
    class_rows = {label.spelling: label_rows[position] for position, label in enumerate(records.labels.distinct)}

    values = {}
    for column, counts in suggestions.word_columns(records).items():
        counted = suppression.countable(approved_values(records, column, counts))
        values[column] = sorted(word or "(empty)" for word in counted)

    used = records.take(np.flatnonzero(suggestions.used_rows(records)))
    columns = {name: _describe_column(used, name, values.get(name, [])) for name in used.inputs.columns.column_names}
    return Preview(class_rows, values, columns)


def _describe_column(records: Records, column: str, values: list[str]) -> str:
    revealed = []
    clipped = suppression.without_tails(cells.numbers_and_text(records.inputs.columns[column]).values)
    if not np.isnan(clipped).all():
        revealed.append(f"counts of numbers in ranges, from {np.nanmin(clipped):.6g} to {np.nanmax(clipped):.6g}")
    if values:
        kind = "words" if column in records.text else "values"
        revealed.append(f"counts of these {kind}, as hashes that can be guessed: {', '.join(values)}")
    return "; or ".join(revealed) or "only its name, and counts of its kinds of cell"

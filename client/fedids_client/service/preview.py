"""What a site's data would contribute, for the person who must allow it."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from fedids import cells
from fedids.columns import value_hash
from fedids.records import Records
from fedids.tokens import tokens
from fedids_client import safeguards


@dataclass(frozen=True)
class Preview:
    class_rows: dict[str, int]
    columns: dict[str, str]  # Name: the most that would be told of it.


def preview(records: Records) -> Preview:
    rows = Counter(records.labels.index.tolist())
    labelled = records.take(np.flatnonzero((records.labels.index >= 0) | records.is_unlabelled))
    return Preview(
        {label.spelling: rows[at] for at, label in enumerate(records.labels.distinct)},
        {name: _told(labelled, name) for name in records.inputs.columns.column_names},
    )


def _told(records: Records, name: str) -> str:
    column, told = records.inputs.columns[name], []
    if name in records.text:
        texts = cells.spellings(column)
        common = safeguards.common_words(texts)
        stems = sorted({word for text in texts.values for word in tokens(text) if value_hash(word) in common})
        told.append(f"counts of these words, as hashes that can be guessed: {', '.join(stems)}")
    values, text = cells.numbers_and_text(column)
    if not np.isnan(clipped := safeguards.without_tails(values)).all():
        told.append(f"counts of numbers in ranges, from {np.nanmin(clipped):.6g} to {np.nanmax(clipped):.6g}")
    if text:
        words = cells.words(column)
        common = safeguards.common_values(words, text_allowed=name in records.kept)
        if shared := sorted(word or "(empty)" for word in words.values if value_hash(word) in common):
            told.append(f"counts of these values, as hashes that can be guessed: {', '.join(shared)}")
    return "; or ".join(told) or "only its name, and counts of its kinds of cell"

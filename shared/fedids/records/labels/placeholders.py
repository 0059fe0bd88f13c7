"""Cells of a label column that name no class, such as `-999` or `unknown`. They must not become attacks."""

import re
from collections.abc import Collection

import pyarrow as pa

from fedids.errors import listed
from fedids.parsing import cells
from fedids.records.labels.benign_words import misspelt_benign
from fedids.records.labels.class_names import BENIGN
from fedids.records.labels.labels import label_key, label_spellings

# It is matched against a `label_key`.
_PLACEHOLDER = re.compile(
    r"-9{2,}|9{4,}|-?inf"  # What stands for a missing number. -1 does not: some datasets call attacks that.
    r"|\W+|#\w+[!?]"  # Punctuation, and a spreadsheet's errors.
    r"|unk|unknown|undefined|unspecified|undetermined|unassigned|unset|missing|nil|nodata|nolabel|pending|tbd|todo"
    r"|(un|not)(labell?ed|classified|reviewed)|not(set|available|applicable)|background"
)
_DASHES = re.compile(r"-{2,}|[\N{EN DASH}\N{EM DASH}]+")


def is_placeholder(label: str) -> bool:
    """Whether the label is empty, or only says that the class is not known."""
    key = label_key(label)
    return not key or cells.normalise_text(label) in cells.MISSING or bool(_PLACEHOLDER.fullmatch(key))


class Placeholders:
    """Replaces the placeholders in a site's label columns, and remembers which it met.

    Args:
        renamed: The site's own names in its policy's `[classes]`. They are classes, whatever they look like.
    """

    def __init__(self, renamed: Collection[str]) -> None:
        self._renamed_keys = {label_key(name) for name in renamed}
        self._taken_as_no_label: set[str] = set()
        self._taken_as_benign: set[str] = set()

    def replace(
        self, column: pa.ChunkedArray, column_name: str, benign: Collection[str], blank: str
    ) -> pa.ChunkedArray:
        """The column with each placeholder made empty, or benign where that is what it means.

        Args:
            column: The labels as they were written.
            column_name: Its normalised name.
            benign: The names of the benign class.
            blank: The class of cells that hold a missing value. If it is empty, they have no label.
        """
        written = label_spellings(column)
        benign_keys = {label_key(name) for name in benign if label_key(name)}
        class_keys = (benign_keys | self._renamed_keys) - {""}
        benign_marks = {cells.canonical(name) for name in benign if not label_key(name)}  # As after --benign "-".
        # Where a column says which attack a row is and has no word for none, dashes are that word.
        dashes_are_benign = "attack" in column_name and benign_keys.isdisjoint(map(label_key, written.values))

        def replacement(value: str) -> str:
            if label_key(value) in class_keys:
                return value
            if cells.canonical(value) in benign_marks:
                return BENIGN
            text = cells.normalise_text(value)
            if dashes_are_benign and _DASHES.fullmatch(text):
                self._taken_as_benign.add(text)
                return BENIGN
            if text in cells.MISSING:
                return blank
            if is_placeholder(value) or misspelt_benign(value):
                self._taken_as_no_label.add(text)
                return ""
            return value

        return pa.chunked_array([written.map_values(replacement)])

    def notes(self) -> list[str]:
        """Sentences for the user on the placeholders that have been replaced."""
        notes = []
        if self._taken_as_benign:
            notes.append(f"The label {listed(sorted(self._taken_as_benign))} counts as benign.")
        if self._taken_as_no_label:
            notes.append(
                f"These labels name no class, and count as no label: {listed(sorted(self._taken_as_no_label))}."
                " If one means benign, name it with --benign."
            )
        return notes

"""Cells of a label column that name no class, such as `-999` or `unknown`. They must not become attacks."""

import re
from collections.abc import Collection

import pyarrow as pa

from fedids.errors import listed
from fedids.parsing import cells
from fedids.records.labels.class_names import BENIGN, misspelt_benign
from fedids.records.labels.labels import label_key, label_spellings

_NO_LABEL = re.compile(
    r"-9{2,}|9{4,}|-?inf"  # What stands for a gap among numbers. -1 does not: some datasets call attacks that.
    r"|\W+|#\w+[!?]"  # Punctuation, and a spreadsheet's errors.
    r"|unk|unknown|undefined|unspecified|undetermined|unassigned|unset|missing|nil|nodata|nolabel|pending|tbd|todo"
    r"|(un|not)(labell?ed|classified|reviewed)|not(set|available|applicable)|background"
)
_DASHES = re.compile(r"-{2,}|[\N{EN DASH}\N{EM DASH}]+")


def names_no_class(label: str) -> bool:
    key = label_key(label)
    return not key or cells.normalise_text(label) in cells.MISSING or bool(_NO_LABEL.fullmatch(key))


class Placeholders:
    """Replaces them in a site's label columns, and remembers which it met."""

    def __init__(self, renamed: Collection[str]) -> None:
        """`renamed` are the site's own names in its policy's `[classes]`, which are taken as written."""
        self._renamed = set(map(label_key, renamed))
        self._without_label: set[str] = set()
        self._as_benign: set[str] = set()

    def replace(
        self, column: pa.ChunkedArray, column_name: str, benign: Collection[str], blank: str
    ) -> pa.ChunkedArray:
        """A placeholder becomes empty or benign. `blank` is the class of cells that are empty already."""
        written = label_spellings(column)
        benign_keys = set(map(label_key, benign)) - {""}
        benign_marks = {cells.canonical(name) for name in benign if not label_key(name)}  # As after --benign "-".
        # Where a column says which attack a row is and has no word for none, dashes are that word.
        dashes_are_benign = "attack" in column_name and benign_keys.isdisjoint(map(label_key, written.values))

        def replacement(value: str) -> str:
            key, word = label_key(value), cells.normalise_text(value)
            if key in benign_keys or (key and key in self._renamed):
                return value
            if cells.canonical(value) in benign_marks:
                return BENIGN
            if dashes_are_benign and _DASHES.fullmatch(word):
                self._as_benign.add(word)
                return BENIGN
            if word in cells.MISSING:
                return blank
            if names_no_class(value) or misspelt_benign(value):
                self._without_label.add(word)
                return ""
            return value

        return pa.chunked_array([written.map_values(replacement)])

    def notes(self) -> list[str]:
        notes = []
        if self._as_benign:
            notes.append(f"The label {listed(sorted(self._as_benign))} counts as benign.")
        if self._without_label:
            notes.append(
                f"These labels name no class, and count as no label: {listed(sorted(self._without_label))}."
                " If one means benign, name it with --benign."
            )
        return notes

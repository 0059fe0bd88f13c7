"""Each row's class, and comparing the spellings of a class."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from fedids.errors import InputError, quoted
from fedids.limits import MAX_CLASSES, MAX_NAME_BYTES
from fedids.parsing import cells
from fedids.types import BoolArray, IntArray

BENIGN_KEY = ""  # It sorts first, so the benign class has the number 0.
NO_LABEL = -1

_MAX_SPELLINGS = 50 * MAX_CLASSES
_SEPARATORS = re.compile(r"[\s_\-\N{HYPHEN}-\N{HORIZONTAL BAR}]+")


@dataclass(frozen=True, order=True)
class Label:
    """One spelling of a class. Benign labels sort first."""

    is_attack: bool
    spelling: str

    @property
    def key(self) -> str:
        """Equal for all spellings of a class, and for all benign labels."""
        return label_key(self.spelling) if self.is_attack else BENIGN_KEY


@dataclass(frozen=True)
class Labels:
    """A dictionary-encoded column of labels.

    Attributes:
        distinct: The labels, in sorted order. Several may be spellings of one class.
        index: Each row's position in `distinct`, or NO_LABEL, of shape (rows,).
    """

    distinct: list[Label]
    index: IntArray

    @classmethod
    def read(cls, column: pa.ChunkedArray, benign: Collection[str], blank: str, renamed: Mapping[str, str]) -> Self:
        """Parse a column of class names. All names are compared by their `label_key`.

        Args:
            column: The cells as they were written.
            benign: The classes that are no attack, by their names before or after the renaming.
            blank: The class of rows whose cell is empty. If it is empty too, they have no label.
            renamed: The new name for each class that is to have one.

        Raises:
            InputError: There are too many classes, or a name is too long.
        """
        written = label_spellings(column)
        benign_keys = {label_key(name) for name in benign}
        new_names = {label_key(name): new_name for name, new_name in renamed.items()}

        def parse(cell: str) -> Label | None:
            name = _without_stray_dashes(cell)
            if not label_key(name):
                name = blank
            new_name = new_names.get(label_key(name), name)
            if not new_name:
                return None
            is_benign = label_key(name) in benign_keys or label_key(new_name) in benign_keys
            return Label(is_attack=not is_benign, spelling=new_name)

        labels = cls._encode([parse(cell) for cell in written.values], written.index)
        _check_limits(labels.distinct)
        return labels

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """The parts' rows one after another."""
        distinct = sorted({label for part in parts for label in part.distinct})
        indexes = [part.per_row([distinct.index(label) for label in part.distinct]) for part in parts]
        return cls(distinct, np.concatenate(indexes))

    @classmethod
    def _encode(cls, values: Sequence[Label | None], index: IntArray) -> Self:
        """`index` has each row's position in `values`, or NO_LABEL. The values may repeat."""
        distinct = sorted({label for label in values if label})
        position_of = {label: position for position, label in enumerate(distinct)}
        positions = [position_of[label] if label else NO_LABEL for label in values]
        return cls(distinct, _look_up(positions, index))

    def has_label(self) -> BoolArray:
        """Which rows have a label, of shape (rows,)."""
        return np.asarray(self.index != NO_LABEL)

    def take(self, rows: IntArray) -> Self:
        """These rows, in this order, with only the labels that they have."""
        index = self.index[rows]
        has_label = index != NO_LABEL
        used = np.unique(index[has_label])
        new_index = np.where(has_label, np.searchsorted(used, index), NO_LABEL)
        return type(self)([self.distinct[position] for position in used], new_index)

    def relabelled(self, new: Sequence[Label | None]) -> Self:
        """With each of `distinct` replaced by the label at its position. None leaves its rows without a label."""
        return self._encode(new, self.index)

    def per_row(self, numbers: Sequence[int]) -> IntArray:
        """Given a number for each of `distinct`, each row's number or NO_LABEL, of shape (rows,)."""
        return _look_up(numbers, self.index)

    def classes(self) -> IntArray:
        """For each row, a number that all spellings of its class share, or NO_LABEL. Benign is 0."""
        keys = sorted({BENIGN_KEY} | {label.key for label in self.distinct})
        return self.per_row([keys.index(label.key) for label in self.distinct])

    def last_is_clipped(self) -> bool:
        """Whether the last row alone has its label, and that is the beginning of another, as in a cut-off file."""
        last = self.index[-1]
        if np.count_nonzero(self.index == last) > 1:
            return False
        spelling = "" if last == NO_LABEL else self.distinct[last].spelling
        return any(other.spelling.startswith(spelling) and other.spelling != spelling for other in self.distinct)


def label_spellings(column: pa.ChunkedArray) -> cells.DictionaryColumn:
    """Dictionary-encode a label column. One with far too many values is refused before each is looked at."""
    written = cells.spellings(column)
    if len(written.values) > _MAX_SPELLINGS:
        raise InputError(f"the label column has {len(written.values):,} values, and the limit is {MAX_CLASSES} classes")
    return written


def label_key(spelling: str) -> str:
    """Equal for all spellings of a class: `Port Scan`, `port_scan` and `PortScan`, or `Attack` and `A ttack`."""
    plain = plain_label(spelling)
    if cells.as_number(plain) is not None:  # Its minus is no separator.
        return plain
    return _SEPARATORS.sub(_dash_between_digits, plain)


def plain_label(spelling: str) -> str:
    """As `cells.canonical`, but without a final full stop. And `none` is not missing: people call benign rows that."""
    text = cells.normalise_text(spelling).rstrip(".")
    return text if text == "none" else cells.canonical(text)


def _dash_between_digits(separator: re.Match[str]) -> str:
    """Any other separator is removed, but `stage 1-12` is not `stage 11-2`."""
    before = separator.string[: separator.start()]
    after = separator.string[separator.end() :]
    return "-" if before[-1:].isdigit() and after[:1].isdigit() else ""


def _without_stray_dashes(cell: str) -> str:
    """In some copies of IoT-23, dashes around a label are what is left of Zeek's empty neighbouring cells."""
    return " ".join(word for word in cell.split() if word != "-")


def _look_up(numbers: Sequence[int], index: IntArray) -> IntArray:
    """NO_LABEL is -1, so it picks the extra last entry, and stays what it is."""
    return np.array([*numbers, NO_LABEL])[index]


def _check_limits(labels: list[Label]) -> None:
    class_count = len({label.key for label in labels})
    if class_count > MAX_CLASSES:
        raise InputError(f"the label column has {class_count:,} classes, and the limit is {MAX_CLASSES}")
    for label in labels:
        if len(label.spelling.encode()) > MAX_NAME_BYTES:
            raise InputError(f"a class name is over {MAX_NAME_BYTES} bytes long: {quoted(label.spelling)}")

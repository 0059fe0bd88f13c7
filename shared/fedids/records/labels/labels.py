"""Each row's class."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedids.errors import InputError
from fedids.limits import MAX_CLASSES, MAX_NAME_BYTES
from fedids.parsing import cells
from fedids.types import Array

USUAL_BENIGN = ("benign", "normal", "legitimate", "none", "no", "0", "no attack", "benign traffic", "normal traffic")
ZEEK_DETAIL_COLUMNS = ("detailed-label", "det_label", "detailedlabel")
BENIGN_KEY = ""
_MAX_SPELLINGS = 50 * MAX_CLASSES
_SEPARATORS = re.compile(r"[\s_\-\N{HYPHEN}-\N{HORIZONTAL BAR}]+")


@dataclass(frozen=True, order=True)
class Label:
    """One spelling of a class."""

    is_attack: bool
    spelling: str

    @property
    def key(self) -> str:
        """Equal for all spellings of a class, and for all benign labels."""
        return label_key(self.spelling) if self.is_attack else BENIGN_KEY


@dataclass(frozen=True)
class Labels:
    distinct: list[Label]
    index: Array  # Each row's position in `distinct`, or -1 where it has no label.

    @classmethod
    def read(cls, column: pa.ChunkedArray, benign: Collection[str], blank: str, renamed: Mapping[str, str]) -> Self:
        """`blank` is the class of rows whose cell is empty."""
        written = label_spellings(column)
        benign_keys = {label_key(name) for name in benign}
        # Dashes around a label are what is left of Zeek's empty neighbours in some copies of IoT-23.
        spelt = [" ".join(word for word in value.split() if word != "-") for value in written.values]
        spelt = [spelling if label_key(spelling) else blank for spelling in spelt]
        new_names = {label_key(name): new for name, new in renamed.items()}
        found: list[Label | None] = []
        for name in spelt:
            new = new_names.get(label_key(name), name)
            found.append(Label(benign_keys.isdisjoint({label_key(name), label_key(new)}), new) if new else None)
        distinct = sorted({label for label in found if label})
        if (classes := len({label.key for label in distinct})) > MAX_CLASSES:
            raise InputError(f"the label column has {classes:,} classes, and the limit is {MAX_CLASSES}")
        if long := next((label for label in distinct if len(label.spelling.encode()) > MAX_NAME_BYTES), None):
            raise InputError(f"a class name is over {MAX_NAME_BYTES} bytes long: {long.spelling[:60]!r}")
        position = {label: at for at, label in enumerate(distinct)}
        return cls(distinct, np.array([position[label] if label else -1 for label in found], int)[written.index])

    @classmethod
    def concat(cls, parts: list[Self]) -> Self:
        distinct = sorted({label for part in parts for label in part.distinct})
        return cls(
            distinct, np.concatenate([part.per_row([distinct.index(x) for x in part.distinct]) for part in parts])
        )

    def take(self, rows: Array) -> Self:
        index = self.index[rows]
        held = np.unique(index[index >= 0])
        return type(self)([self.distinct[at] for at in held], np.where(index < 0, -1, np.searchsorted(held, index)))

    def relabelled(self, new: list[Label | None]) -> Self:
        """With each of `distinct` replaced by the label at its position. None leaves its rows without a label."""
        distinct = sorted({label for label in new if label})
        return type(self)(distinct, self.per_row([distinct.index(label) if label else -1 for label in new]))

    def last_is_clipped(self) -> bool:
        """Whether the last row alone has its label, and that is the beginning of another."""
        last = self.distinct[self.index[-1]].spelling if self.index[-1] >= 0 else ""
        is_alone = np.count_nonzero(self.index == self.index[-1]) == 1
        return bool(is_alone) and any(
            other.spelling.startswith(last) and other.spelling != last for other in self.distinct
        )

    def per_row(self, numbers: list[int]) -> Array:
        """For each row, the number given for its label, or -1."""
        return np.array([*numbers, -1])[self.index]

    def classes(self) -> Array:
        """For each row, a number that all spellings of its class share, or -1. Benign is 0."""
        keys = sorted({BENIGN_KEY} | {label.key for label in self.distinct})
        return self.per_row([keys.index(label.key) for label in self.distinct])


def label_spellings(column: pa.ChunkedArray) -> cells.DictionaryColumn:
    """Refuses a column of far too many, before each is looked at."""
    written = cells.spellings(column)
    if len(written.values) > _MAX_SPELLINGS:
        raise InputError(f"the label column has {len(written.values):,} values, and the limit is {MAX_CLASSES} classes")
    return written


def label_key(spelling: str) -> str:
    """Equal for all spellings of a class: `Port Scan`, `port_scan` and `PortScan`, or `Attack` and `A ttack`."""
    word = plain_label(spelling)
    return word if cells.as_number(word) is not None else _SEPARATORS.sub(_between_digits, word)


def _between_digits(separator: re.Match[str]) -> str:
    """`stage 1-12` is not `stage 11-2`."""
    before, after = separator.string[: separator.start()], separator.string[separator.end() :]
    return "-" if before[-1:].isdigit() and after[:1].isdigit() else ""


def plain_label(spelling: str) -> str:
    """As for category values, but without a final full stop. And `none` is no gap: people call benign rows that."""
    word = cells.normalise_text(spelling).rstrip(".")
    return word if word == "none" else cells.canonical(word)


def zeek_labels(table: pa.Table, *, with_detail: bool) -> pa.ChunkedArray:
    """One class from a labelled Zeek log's verdict and detail, also where a copy split them in the wrong place."""
    detail = next((name for name in ZEEK_DETAIL_COLUMNS if name in table.column_names), None)
    parts = [pc.fill_null(table[name].cast(pa.string()), "") for name in ("label", detail) if name]
    written = cells.spellings(pc.binary_join_element_wise(*parts, "\t"))
    return pa.chunked_array([written.map_values(lambda both: _zeek_class(both, with_detail))])


def argus_labels(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Stratosphere's labels, such as `flow=From-Botnet-V42-TCP-Google`, describe each flow in free text."""

    def kind(label: str) -> str:
        if not label.startswith("flow="):
            return label
        return next((word for word in ("botnet", "malware", "normal") if word in label.casefold()), "")

    return pa.chunked_array([cells.spellings(column).map_values(kind)])


def _zeek_class(both: str, with_detail: bool) -> str:
    pieces = [
        piece.strip()
        for piece in both.replace("   ", "\t").split("\t")
        if cells.normalise_text(piece) not in cells.MISSING
    ]
    label, *details = pieces or [""]
    if label.casefold() == "unknown":
        return ""
    return "-".join(details) if with_detail and details and label.casefold() == "malicious" else label

"""What a column's cells mean: numbers or words, however they were typed or stored."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fedids.errors import BadRowsError
from fedids.types import Array

MISSING = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "(empty)", "#div/0!"})
_TRUTH = {"true": 1.0, "false": 0.0}
_NEARLY_A_NUMBER = re.compile(r"\W*[^\W\d]{0,3}\W*\d")
_ROWS_WITHOUT_A_NUMBER = 50
_HEX = re.compile(r"0x[0-9a-f]{1,16}")


@lru_cache(1 << 12)
def normalise_text(text: str) -> str:
    """The form in which names and values are compared: one Unicode form, no letter case, no stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\0", " ").split()).casefold()


def as_number(word: str) -> float | None:
    """The number that a plain word spells, NaN for a gap, or None for other text."""
    try:
        return None if "_" in word else float(word.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        if word in MISSING:
            return np.nan
        return float(int(word, 16)) if _HEX.fullmatch(word) else _TRUTH.get(word)


def canonical(text: str) -> str:
    """One spelling for each category value, so that `TCP ` is `tcp`, and `1.0` and `true` are `1`."""
    word = normalise_text(text)
    number = as_number(word)
    if number is None:
        return word
    if np.isnan(number):
        return ""
    return word if word.isdigit() and len(word) > 15 else f"{number:.15g}"


@dataclass(frozen=True)
class DictionaryColumn:
    """A column as its distinct values, and each row's position among them."""

    values: list[str]
    index: Array

    def counts(self) -> Array:
        return np.bincount(self.index, minlength=len(self.values))

    def isin(self, values: Iterable[str]) -> Array:
        """Which rows have one of these values."""
        wanted = set(values)
        return np.array([value in wanted for value in self.values], bool)[self.index]

    def map_values(self, rename: Callable[[str], str]) -> pa.Array:
        return pa.array([rename(value) for value in self.values], pa.string()).take(self.index)

    def hashes(self) -> Array:
        """A 52-bit number for each row's value, which a float holds exactly. Never sent."""
        hashed = pd.util.hash_array(np.array(self.values, object), categorize=False)
        return np.asarray(hashed >> np.uint64(12), np.float64)[self.index]


def spellings(column: pa.ChunkedArray) -> DictionaryColumn:
    """A column's values as they were written."""
    encoded = pc.fill_null(column.cast(pa.large_string()), "").combine_chunks().dictionary_encode()
    return DictionaryColumn(encoded.dictionary.to_pylist(), encoded.indices.to_numpy())


def categories(column: pa.ChunkedArray) -> DictionaryColumn:
    """A column's values in canonical spelling. A gap is the empty word."""
    written = spellings(column)
    index, values = pd.factorize(np.array([canonical(value) for value in written.values], object))
    return DictionaryColumn(list(values), index[written.index])


class ParsedNumbers(NamedTuple):
    values: Array
    text: list[str]


def numbers_and_text(column: pa.ChunkedArray) -> ParsedNumbers:
    """A column as floats with NaN for whatever is no number, and the distinct texts among those."""
    try:
        return ParsedNumbers(column.cast(pa.float64(), safe=False).to_numpy(), [])
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        written = spellings(column)
        parsed = [as_number(normalise_text(value)) for value in written.values]
        text = [value for value, number in zip(written.values, parsed, strict=True) if number is None]
        return ParsedNumbers(np.array(parsed, np.float64)[written.index], text)


def numbers(column: pa.ChunkedArray, name: str) -> Array:
    """A column that should hold numbers. A word such as `unknown` is a gap; `12 ms` would be a misreading."""
    values, text = numbers_and_text(column)
    is_all_text = len(values) >= _ROWS_WITHOUT_A_NUMBER and np.isnan(values).all()
    reject_values(column, text if is_all_text else list(filter(_NEARLY_A_NUMBER.match, text)), name, "numbers")
    return values


def reject_values(column: pa.ChunkedArray, values: list[str], name: str, kind: str) -> None:
    """Raise for the rows that hold these values, if there are any."""
    if values:
        cause = f"column {name!r} holds {kind}, but {values[0][:60]!r} is not one"
        raise BadRowsError(cause, spellings(column).isin(values))


def as_column(values: Any) -> pa.Array:
    """Python's or pandas' values. Where their types are mixed, they become text."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if pd.isna(value) is True else str(value) for value in values], pa.string())


def single_cell(cell: object) -> pa.ChunkedArray:
    return pa.chunked_array([as_column([cell])])

"""What a column's cells mean: numbers, words or times, however they were typed or stored."""

import re
import unicodedata
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fedids.base import Array
from fedids.errors import InputError

GAPS = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "(empty)", "#div/0!"})
_TRUTH = {"true": 1.0, "false": 0.0}
_NEARLY_A_NUMBER = re.compile(r"\W*[^\W\d]{0,3}\W*\d")
_ROWS_WITHOUT_A_NUMBER = 50
_HEX = re.compile(r"0x[0-9a-f]{1,16}")


def plain(text: str) -> str:
    """The form in which names and values are compared: one Unicode form, no letter case, no stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\0", " ").split()).casefold()


def as_number(word: str) -> float | None:
    """The number that a plain word spells, NaN for a gap, or None for other text."""
    try:
        return None if "_" in word else float(word.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        if word in GAPS:
            return np.nan
        return float(int(word, 16)) if _HEX.fullmatch(word) else _TRUTH.get(word)


def canonical(text: str) -> str:
    """One spelling for each category value, so that `TCP ` is `tcp`, and `1.0` and `true` are `1`."""
    word = plain(text)
    number = as_number(word)
    if number is None:
        return word
    if np.isnan(number):
        return ""
    return word if word.isdigit() and len(word) > 15 else f"{number:.15g}"


@dataclass(frozen=True)
class Words:
    """A column as its distinct values, and each row's position among them."""

    values: list[str]
    index: Array

    def counts(self) -> Array:
        return np.bincount(self.index, minlength=len(self.values))

    def identities(self) -> Array:
        """A 52-bit number for each row's value, which a float holds exactly. Never stored or sent."""
        hashed = pd.util.hash_array(np.array(self.values, object), categorize=False)
        return np.asarray(hashed >> np.uint64(12), np.float64)[self.index]


def spellings(column: pa.ChunkedArray) -> Words:
    """A column's values as they were written."""
    encoded = pc.fill_null(column.cast(pa.large_string()), "").combine_chunks().dictionary_encode()
    return Words(encoded.dictionary.to_pylist(), encoded.indices.to_numpy())


def words(column: pa.ChunkedArray) -> Words:
    """A column's values in canonical spelling. A gap is the empty word."""
    written = spellings(column)
    index, values = pd.factorize(np.array([canonical(value) for value in written.values], object))
    return Words(list(values), index[written.index])


def numbers_and_text(column: pa.ChunkedArray) -> tuple[Array, list[str]]:
    """A column as floats with NaN for whatever is no number, and the distinct texts among those."""
    try:
        return column.cast(pa.float64(), safe=False).to_numpy(), []
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        written = spellings(column)
        parsed = [as_number(plain(value)) for value in written.values]
        text = [value for value, number in zip(written.values, parsed, strict=True) if number is None]
        return np.array(parsed, np.float64)[written.index], text


def numbers(column: pa.ChunkedArray, name: str) -> Array:
    """A column that should hold numbers. A word such as `unknown` is a gap; `12 ms` would be a misreading."""
    values, text = numbers_and_text(column)
    unreadable = (
        text
        if len(values) >= _ROWS_WITHOUT_A_NUMBER and np.isnan(values).all()
        else filter(_NEARLY_A_NUMBER.match, text)
    )
    for value in unreadable:
        raise InputError(f"column {name!r} holds numbers, but {value[:60]!r} is not one")
    return values


def seconds(column: pa.ChunkedArray, name: str) -> Array:
    """A column of times as seconds, from Unix time in any usual unit or from written dates."""
    if not pa.types.is_temporal(column.type):
        values, text = numbers_and_text(column)
        if not text:
            unit = np.select([values > 1e17, values > 1e14, values > 1e11], [1e9, 1e6, 1e3], 1.0)
            return np.where(np.isfinite(values), values / unit, np.nan)
    written = spellings(column)
    dates = pd.Series([None if plain(value) in GAPS else value.strip() for value in written.values], dtype=object)
    return _written_seconds(dates, name)[written.index]


def _written_seconds(dates: pd.Series, name: str) -> Array:
    def read(**options: object) -> Array:
        with warnings.catch_warnings(action="ignore"):  # pandas warns of the guess that is checked below.
            moments = pd.to_datetime(dates, utc=True, errors="coerce", **options)
        return np.asarray((moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds())

    present = dates.notna().to_numpy()
    if not np.isnan(iso := read(format="ISO8601"))[present].any():
        return iso
    readings = [read(dayfirst=False), read(dayfirst=True)]
    whole = [reading for reading in readings if not np.isnan(reading[present]).any()]
    if not whole:
        failed = min((np.isnan(reading) & present for reading in readings), key=np.sum)
        raise InputError(f"column {name!r} holds times, but {dates[failed.argmax()][:60]!r} is not one like the rest")
    if (differs := (whole[0] != whole[-1]) & present).any():
        raise InputError(
            f"column {name!r}: {dates[differs.argmax()]!r} could have the day or the month first; write 2024-01-31"
        )
    return whole[0]

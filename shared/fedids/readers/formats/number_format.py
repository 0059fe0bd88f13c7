"""Whether a spreadsheet writes one and a half as 1.5 or as 1,5, and its thousands with marks or without."""

from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from fedids.errors import InputError

_SPACES = " '\u2019\u00a0\u202f"
_THOUSANDS = {".": ",", ",": "."}  # By the decimal mark.
_WHOLE = r"^[-+]?\d+$"
_DIGITS_AND_MARKS = rf"^[-+]?\d[\d.,{_SPACES}]*$"
_OCTET = r"(25[0-5]|2[0-4]\d|1?\d?\d)"
_ADDRESS = rf"^({_OCTET}\.){{3}}{_OCTET}$"
_FOUR_GROUPS = r"\d(\.\d{3}){3}"
_MAX_STRAYS = 0.05


def _number(decimal: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{_THOUSANDS[decimal]}{_SPACES}]\d{{3}})+"
    return rf"^[-+]?(\d+|{grouped})([{decimal}]\d+)?([eE][-+]?\d+)?$"


@dataclass(frozen=True)
class _Numbers:
    """A column of numbers, of which some have a mark."""

    marked: pa.Array  # The distinct cells that are numbers with a mark.
    decimals: str  # The decimal marks with which all of those can be read: one, or both.
    has_whole: bool

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> Self | None:
        """None for any other column, such as one of addresses, of versions or of lists of ports."""
        cells, counts = pc.value_counts(pc.utf8_trim_whitespace(column).drop_null()).flatten()

        def fit(pattern: str) -> pa.Array:
            return pc.match_substring_regex(cells, pattern)

        def rows(holds: pa.Array) -> int:
            return int(pc.sum(counts.filter(holds), min_count=0).as_py())

        is_whole, is_address = fit(_WHOLE), fit(_ADDRESS)
        fits = {decimal: fit(_number(decimal)) for decimal in _THOUSANDS}
        is_marked = pc.and_not(pc.or_(*fits.values()), is_whole)
        # 1.200.100.050 is an address, except where most cells of its length are too large to be one.
        if rows(is_address) >= rows(pc.and_not(pc.and_(is_marked, fit(_FOUR_GROUPS)), is_address)):
            is_marked = pc.and_not(is_marked, is_address)
        is_number = pc.or_(is_marked, is_whole)
        strays = rows(pc.and_not(fit(_DIGITS_AND_MARKS), is_number))
        is_mostly_numbers = 2 * rows(is_number) >= len(column) - column.null_count
        if not (rows(is_marked) and is_mostly_numbers and strays <= _MAX_STRAYS * rows(is_marked)):
            return None
        decimals = "".join(decimal for decimal, holds in fits.items() if not rows(pc.and_not(is_marked, holds)))
        return cls(cells.filter(is_marked), decimals, bool(rows(is_whole))) if decimals else None

    def first_with(self, mark: str) -> str | None:
        found = self.marked.filter(pc.match_substring(self.marked, mark))
        return found[0].as_py() if len(found) else None


class NumberFormat:
    """Settled once, by the first rows that have a number with a mark. Only columns of numbers count, or change."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._decimal: str | None = None

    def standardise(self, table: pa.Table) -> pa.Table:
        """The table with its numbers written as 1234.5."""
        columns = dict(zip(table.column_names, table.columns, strict=True))
        if self._decimal is None and self._separator != ";" and not any(map(_has_other_marks, table.columns)):
            if any(_holds(column, ".") and _Numbers.of(column) for column in table.columns):
                self._decimal = "."
            return table
        suspects = {name: column for name, column in columns.items() if self._may_change(column)}
        numbers = {name: found for name, column in suspects.items() if (found := _Numbers.of(column))}
        if not numbers:
            return table
        decimal = self._decimal = self._decimal or self._settled(numbers)
        for name, found in numbers.items():
            if decimal in found.decimals:
                columns[name] = _rewritten(columns[name], found, decimal)
        return pa.table(columns)

    def _may_change(self, column: pa.ChunkedArray) -> bool:
        return _holds(column, "," + _SPACES + ("" if self._decimal == "." else "."))

    def _settled(self, numbers: dict[str, _Numbers]) -> str:
        points = sum(found.decimals == "." for found in numbers.values())
        commas = sum(found.decimals == "," and self._shows_commas(found) for found in numbers.values())
        decimal = "," if commas > points or (commas == points > 0 and self._separator == ";") else "."
        for name, found in numbers.items():
            if len(found.decimals) == 1:
                continue
            with_comma, with_point = found.first_with(","), found.first_with(".")
            if with_comma and bool(points) == bool(commas):
                raise _unclear(name, "comma", with_comma)
            if decimal == ",":
                is_doubtful = bool(points) or self._separator == ","
            else:  # Semicolons are a sign of decimal commas, and 1.234 beside 987 is one of thousands.
                is_doubtful = self._separator == ";" and not points and found.has_whole
            if with_point and is_doubtful:
                raise _unclear(name, "point", with_point)
        return decimal

    def _shows_commas(self, found: _Numbers) -> bool:
        """Between commas, 1.200.300 is sooner a version than a number."""
        return self._separator != "," or found.first_with(",") is not None


def _holds(column: pa.ChunkedArray, marks: str) -> bool:
    """Searches all cells' bytes at once, which is far quicker than a pattern."""
    content = b"".join(text.to_pybytes() for chunk in column.chunks if (text := chunk.buffers()[2]))
    return any(mark.encode() in content for mark in marks)


def _has_other_marks(column: pa.ChunkedArray) -> bool:
    """Whether it has a mark that is no decimal point."""
    if _holds(column, "," + _SPACES):
        return True
    return _holds(column, ".") and (pc.max(pc.count_substring(column, ".")).as_py() or 0) > 1


def _rewritten(column: pa.ChunkedArray, numbers: _Numbers, decimal: str) -> pa.ChunkedArray:
    bare = pc.replace_substring_regex(numbers.marked, f"[{_THOUSANDS[decimal]}{_SPACES}]", "")
    standard = pc.replace_substring(bare, decimal, ".")
    return pc.coalesce(standard.take(pc.index_in(pc.utf8_trim_whitespace(column), numbers.marked)), column)


def _unclear(name: str, mark: str, cell: str) -> InputError:
    return InputError(
        f"column {name!r}: the {mark} in {cell!r} could mark decimals or thousands;"
        " save the file with commas between cells, a decimal point and no marks for thousands"
    )

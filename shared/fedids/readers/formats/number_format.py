"""Working out whether a spreadsheet writes 1234.5 as `1,234.5` or as `1.234,5`, and rewriting its numbers.

A mark is a decimal point or comma, or a separator of thousands.
"""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from fedids.errors import InputError

_POINT = "."
_COMMA = ","
_SEMICOLON = ";"
_THOUSANDS_MARK = {_POINT: _COMMA, _COMMA: _POINT}  # By the decimal mark.
_SPACES = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"  # They mark thousands too.

_INTEGER = r"^[-+]?\d+$"
_DIGITS_AND_MARKS = rf"^[-+]?\d[\d.,{_SPACES}]*$"
_OCTET = r"(25[0-5]|2[0-4]\d|1?\d?\d)"
_IPV4 = rf"^({_OCTET}\.){{3}}{_OCTET}$"
_FOUR_GROUPS = r"\d(\.\d{3}){3}"
_MAX_STRAY_FRACTION = 0.05  # Cells of digits and marks that are no number, for each number with a mark.


@dataclass(frozen=True)
class _NumberColumn:
    """A column of numbers, of which some have a mark.

    Attributes:
        marked: The distinct cells that are numbers with a mark.
        decimal_marks: The decimal marks with which all of those can be read: one, or both.
        has_integers: Whether some cells are numbers without any mark.
    """

    marked: pa.Array
    decimal_marks: frozenset[str]
    has_integers: bool

    def first_with(self, mark: str) -> str | None:
        found = self.marked.filter(pc.match_substring(self.marked, mark))
        return found[0].as_py() if len(found) else None


class NumberFormat:
    """The decimal mark of one CSV, whose cells are divided by `separator`.

    It is settled once, by the first rows that have a number with a mark. Only columns of numbers count, or change.
    """

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._decimal_mark: str | None = None

    def standardise(self, table: pa.Table) -> pa.Table:
        """The file's next rows, as text cells, with their numbers written as 1234.5.

        Raises:
            InputError: The numbers cannot settle whether a mark is for decimals or for thousands.
        """
        if self._decimal_mark is None and self._is_plain(table):
            if any(_contains(column, _POINT) and _as_number_column(column) for column in table.columns):
                self._decimal_mark = _POINT
            return table

        number_columns = self._columns_that_may_change(table)
        if not number_columns:
            return table
        if self._decimal_mark is None:
            self._decimal_mark = self._choose_decimal_mark(number_columns)
        columns = dict(zip(table.column_names, table.columns, strict=True))
        for name, numbers in number_columns.items():
            if self._decimal_mark in numbers.decimal_marks:
                columns[name] = _rewrite(columns[name], numbers, self._decimal_mark)
        return pa.table(columns)

    def _is_plain(self, table: pa.Table) -> bool:
        """The usual case, which is quick to see: nothing suggests any mark but a decimal point."""
        return self._separator != _SEMICOLON and not any(map(_has_other_marks, table.columns))

    def _columns_that_may_change(self, table: pa.Table) -> dict[str, _NumberColumn]:
        marks = _COMMA + _SPACES
        if self._decimal_mark != _POINT:
            marks += _POINT
        found = {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            numbers = _as_number_column(column) if _contains(column, marks) else None
            if numbers:
                found[name] = numbers
        return found

    def _choose_decimal_mark(self, columns: dict[str, _NumberColumn]) -> str:
        """Each column that can be read in only one way votes. The others must then not be left in doubt."""
        point_votes = sum(numbers.decimal_marks == {_POINT} for numbers in columns.values())
        comma_votes = sum(map(self._votes_for_comma, columns.values()))
        wins_tie = comma_votes == point_votes > 0 and self._separator == _SEMICOLON
        decimal_mark = _COMMA if comma_votes > point_votes or wins_tie else _POINT

        is_unanimous = (point_votes > 0) != (comma_votes > 0)
        for name, numbers in columns.items():
            if len(numbers.decimal_marks) == 1:
                continue
            with_comma = numbers.first_with(_COMMA)
            if with_comma and not is_unanimous:
                raise _ambiguity_error(name, "comma", with_comma)
            with_point = numbers.first_with(_POINT)
            if with_point and self._is_point_in_doubt(numbers, decimal_mark, point_votes):
                raise _ambiguity_error(name, "point", with_point)
        return decimal_mark

    def _votes_for_comma(self, numbers: _NumberColumn) -> bool:
        if numbers.decimal_marks != {_COMMA}:
            return False
        # Between commas, 1.200.300 is more likely a version than a number.
        return self._separator != _COMMA or numbers.first_with(_COMMA) is not None

    def _is_point_in_doubt(self, numbers: _NumberColumn, decimal_mark: str, point_votes: int) -> bool:
        """For a column whose numbers, such as 1.234, can be read in both ways."""
        if decimal_mark == _COMMA:
            return point_votes > 0 or self._separator == _COMMA
        # Semicolons are a sign of decimal commas, and 1.234 beside 987 is one of thousands.
        return self._separator == _SEMICOLON and point_votes == 0 and numbers.has_integers


def _as_number_column(column: pa.ChunkedArray) -> _NumberColumn | None:
    """None for any other column, such as one of integers, of addresses, of versions or of lists of ports."""
    cells, counts = pc.value_counts(pc.utf8_trim_whitespace(column).drop_null()).flatten()

    def matches(pattern: str) -> pa.Array:
        return pc.match_substring_regex(cells, pattern)

    def count_rows(is_counted: pa.Array) -> int:
        return int(pc.sum(counts.filter(is_counted), min_count=0).as_py())

    is_integer = matches(_INTEGER)
    is_readable_with = {mark: matches(_number_pattern(mark)) for mark in (_POINT, _COMMA)}
    is_marked = pc.and_not(pc.or_(*is_readable_with.values()), is_integer)

    # 1.200.100.050 is an address, except where most cells of its length are too large to be one.
    is_address = matches(_IPV4)
    is_too_large = pc.and_not(pc.and_(is_marked, matches(_FOUR_GROUPS)), is_address)
    if count_rows(is_address) >= count_rows(is_too_large):
        is_marked = pc.and_not(is_marked, is_address)

    is_number = pc.or_(is_marked, is_integer)
    marked_rows = count_rows(is_marked)
    stray_rows = count_rows(pc.and_not(matches(_DIGITS_AND_MARKS), is_number))
    is_mostly_numbers = count_rows(is_number) >= (len(column) - column.null_count) / 2
    if marked_rows == 0 or not is_mostly_numbers or stray_rows > _MAX_STRAY_FRACTION * marked_rows:
        return None

    decimal_marks = frozenset(
        mark for mark, is_readable in is_readable_with.items() if count_rows(pc.and_not(is_marked, is_readable)) == 0
    )
    if not decimal_marks:
        return None
    return _NumberColumn(cells.filter(is_marked), decimal_marks, has_integers=count_rows(is_integer) > 0)


def _number_pattern(decimal_mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{_THOUSANDS_MARK[decimal_mark]}{_SPACES}]\d{{3}})+"
    return rf"^[-+]?(\d+|{grouped})([{decimal_mark}]\d+)?([eE][-+]?\d+)?$"


def _contains(column: pa.ChunkedArray, marks: str) -> bool:
    """Whether any cell has one of the marks. It searches all cells' bytes at once, which is far faster than a regex."""
    texts = []
    for chunk in column.chunks:
        _validity, _offsets, text = chunk.buffers()
        if text:
            texts.append(text.to_pybytes())
    content = b"".join(texts)
    return any(mark.encode() in content for mark in marks)


def _has_other_marks(column: pa.ChunkedArray) -> bool:
    """Whether any cell has a mark that cannot be a decimal point."""
    if _contains(column, _COMMA + _SPACES):
        return True
    if not _contains(column, _POINT):
        return False
    max_points = pc.max(pc.count_substring(column, _POINT)).as_py() or 0
    return max_points > 1


def _rewrite(column: pa.ChunkedArray, numbers: _NumberColumn, decimal_mark: str) -> pa.ChunkedArray:
    """Only the numbers with a mark change."""
    ungrouped = pc.replace_substring_regex(numbers.marked, f"[{_THOUSANDS_MARK[decimal_mark]}{_SPACES}]", "")
    standard = pc.replace_substring(ungrouped, decimal_mark, _POINT)
    positions = pc.index_in(pc.utf8_trim_whitespace(column), numbers.marked)
    return pc.coalesce(standard.take(positions), column)


def _ambiguity_error(name: str, mark_name: str, cell: str) -> InputError:
    return InputError(
        f"column {name!r}: the {mark_name} in {cell!r} could mark decimals or thousands;"
        " save the file with commas between cells, a decimal point and no marks for thousands"
    )

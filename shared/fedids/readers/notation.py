"""Whether a file writes one and a half as 1.5 or as 1,5, and its thousands with marks or without."""

import re
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from fedids.errors import InputError

_SPACES = " '\u2019\u00a0\u202f"


def _number(decimal: str, thousands: str) -> str:
    return rf"^ *[-+]?(\d+|[1-9]\d{{0,2}}([{thousands}{_SPACES}]\d{{3}})+)([{decimal}]\d+)?([eE][-+]?\d+)? *$"


_WITH_POINT, _WITH_COMMA = re.compile(_number(".", ",")), re.compile(_number(",", "."))


@dataclass(frozen=True)
class Notation:
    decimal: str = "."
    thousands: str = ","
    marked: bool = False  # Whether any cell needs rewriting.

    @classmethod
    def of(cls, columns: dict[str, list[str | None]]) -> Self:
        """Judge by the cells that only one notation can read."""
        cells = {cell: name for name, column in columns.items() for cell in column if cell and not cell.isdigit()}
        with_point, with_comma = set(filter(_WITH_POINT.match, cells)), set(filter(_WITH_COMMA.match, cells))
        if len(with_comma - with_point) > len(with_point - with_comma):
            return cls(",", ".", marked=True)
        unclear = sorted(cell for cell in with_point & with_comma if "," in cell)
        if unclear and with_point <= with_comma:
            raise InputError(
                f"column {cells[unclear[0]]!r}: the comma in {unclear[0]!r} could mark decimals or thousands;"
                " save the numbers with a decimal point and without marks for thousands"
            )
        return cls(marked=any(set(cell.strip()) & set("," + _SPACES) for cell in with_point))

    def standardise(self, table: pa.Table) -> pa.Table:
        """Rewrite numbers as 1234.5, and leave other cells alone."""
        if not self.marked:
            return table
        columns = []
        for column in table.columns:
            bare = pc.replace_substring_regex(column, f"[{self.thousands}{_SPACES}]", "")
            is_number = pc.match_substring_regex(column, _number(self.decimal, self.thousands))
            columns.append(pc.if_else(is_number, pc.replace_substring(bare, self.decimal, "."), column))
        return pa.table(columns, names=table.column_names)

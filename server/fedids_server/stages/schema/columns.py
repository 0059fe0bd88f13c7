"""Each column's kind, decided from its summed statistics. `leaks` then looks at how it relates to the labels.

Throughout, `stats` is one column's total in `ColumnProfiles.stats`, indexed by `ColumnStat`.
"""

from enum import Enum, auto

from fedids.types import IntArray
from fedids_protocol.queries.schema import MIN_NUMERIC_FRACTION, NOT_APPROVED, ColumnStat

MIN_CELLS = 50  # With fewer, a pattern in a column may be chance.
NEARLY_ALL = 0.99
_MOST = 0.5
_MIN_FREE_TEXT = 0.3  # The fraction of cells from which a column is free text.
_MIN_RARE_NUMBERS = 0.2  # The fraction of rare values from which a mix of numbers and words is a measurement.


class ColumnKind(Enum):
    """How a column becomes features."""

    NUMBER = auto()
    CATEGORY = auto()
    TEXT = auto()


class Exclusion(Enum):
    """Why a column is no feature. The value is the reason that users are shown."""

    EMPTY = "empty"
    CONSTANT = "constant"
    NEARLY_CONSTANT = "nearly constant"
    UNAPPROVED = NOT_APPROVED
    ADDRESSES = "addresses"
    NUMERIC_ADDRESSES = "addresses as numbers"
    TIMES = "times"
    FREE_TEXT = "free text"
    NO_COMMON_WORDS = "no common words"
    TOO_MANY_VALUES = "too many distinct values"
    TOO_FEW_ROWS = "too few rows with each value"
    ROW_NUMBER = "only numbers the rows"
    COUNTER = "a counter or a clock: it follows the order of the rows"
    RANDOM = "an identifier: random numbers, like checksums or source ports"
    RESTATES_LABEL = "restates the label"
    RESTATES_LABEL_WITH_OTHERS = "restates the label, together with other columns"
    RESTATES_A_CLASS = "restates one class"


def classify_column(stats: IntArray) -> ColumnKind | Exclusion:
    """What kind of feature a column gives, or why it gives none."""
    if not stats[ColumnStat.PRESENT]:
        return Exclusion.EMPTY
    if not stats[ColumnStat.NOT_TEXT]:
        return ColumnKind.TEXT
    fraction = stats / stats[ColumnStat.PRESENT]
    if fraction[ColumnStat.ADDRESS] > _MOST:
        return Exclusion.ADDRESSES

    has_many_numbers = fraction[ColumnStat.NUMBER] >= _MOST and fraction[ColumnStat.RARE] > _MIN_RARE_NUMBERS
    if fraction[ColumnStat.NUMBER] >= MIN_NUMERIC_FRACTION or (has_many_numbers and stats[ColumnStat.NOT_VETTED]):
        return _classify_numbers(stats) if may_be_left_out(stats) else ColumnKind.NUMBER

    if not stats[ColumnStat.NOT_KEPT]:
        return ColumnKind.CATEGORY
    if fraction[ColumnStat.DATE] > _MOST:
        return Exclusion.TIMES
    if fraction[ColumnStat.TEXT] > _MIN_FREE_TEXT:
        return Exclusion.FREE_TEXT
    if fraction[ColumnStat.RARE] > _MOST:
        # A column that is nearly empty has only rare values too, however few different ones.
        rare_cells_per_site = stats[ColumnStat.RARE] / stats[ColumnStat.NOT_TEXT]
        return Exclusion.TOO_MANY_VALUES if rare_cells_per_site >= MIN_CELLS else Exclusion.TOO_FEW_ROWS
    return ColumnKind.CATEGORY


def why_constant(stats: IntArray) -> Exclusion:
    """Why all of a column's rows are in one bin: it may have other values, which the sites suppress."""
    if stats[ColumnStat.UNAPPROVED] or stats[ColumnStat.TEXT]:
        return Exclusion.UNAPPROVED
    if stats[ColumnStat.ADDRESS]:
        return Exclusion.ADDRESSES
    return Exclusion.NEARLY_CONSTANT if stats[ColumnStat.RARE] else Exclusion.CONSTANT


def may_be_left_out(stats: IntArray) -> bool:
    """False if every site has asked to keep the column, or every site knows that it does not leak the label."""
    return bool(stats[ColumnStat.NOT_KEPT] and stats[ColumnStat.NOT_VETTED])


def is_serial(stats: IntArray) -> bool:
    """Whether the column holds whole numbers that do not repeat within a site."""
    return _nearly_all(stats, ColumnStat.SERIAL)


def _classify_numbers(stats: IntArray) -> ColumnKind | Exclusion:
    not_zero = stats[ColumnStat.PRESENT] - stats[ColumnStat.ZERO]  # Exports fill in 0 where a row has no time.
    if stats[ColumnStat.TIME] > NEARLY_ALL * not_zero:
        return Exclusion.TIMES
    if stats[ColumnStat.ADDRESS_NUMBER] > _MOST * not_zero:
        return Exclusion.NUMERIC_ADDRESSES
    if _nearly_all(stats, ColumnStat.ASCENDING):
        return Exclusion.ROW_NUMBER
    if stats[ColumnStat.IN_ROW_ORDER] > stats[ColumnStat.OUT_OF_ROW_ORDER]:
        return Exclusion.COUNTER
    return ColumnKind.NUMBER


def _nearly_all(stats: IntArray, stat: ColumnStat) -> bool:
    return bool(stats[stat] >= max(MIN_CELLS, NEARLY_ALL * stats[ColumnStat.PRESENT]))

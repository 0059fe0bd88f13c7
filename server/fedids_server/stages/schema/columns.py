"""Each column's kind, decided from the sums of its traits. leaks.py then looks at how it relates to the labels."""

from fedids.types import Array
from fedids_protocol.queries.schema import NOT_APPROVED, NUMERIC_SHARE, ColumnStat

ROW_NUMBER = "only numbers the rows"
COUNTER = "a counter or a clock: it follows the order of the rows"
ENOUGH_TO_JUDGE = 50


def kind_or_reason(stats: Array) -> str:
    """`number`, `category` or `text`, or else why it is left out."""
    if not stats[ColumnStat.PRESENT]:
        return "empty"
    if not stats[ColumnStat.NOT_TEXT]:
        return "text"
    share = stats / stats[ColumnStat.PRESENT]
    if share[ColumnStat.ADDRESS] > 0.5:
        return "addresses"
    has_many_numbers = share[ColumnStat.NUMBER] >= 0.5 and share[ColumnStat.RARE] > 0.2 and stats[ColumnStat.NOT_VETTED]
    if share[ColumnStat.NUMBER] >= NUMERIC_SHARE or has_many_numbers:
        return _number_or_reason(stats) if is_open_to_doubt(stats) else "number"
    if not stats[ColumnStat.NOT_KEPT]:
        return "category"
    if share[ColumnStat.DATE] > 0.5:
        return "times"
    if share[ColumnStat.TEXT] > 0.3:
        return "free text"
    if share[ColumnStat.RARE] > 0.5:
        # A column that is nearly empty has only rare values too, however few different ones.
        rare_cells_a_site = stats[ColumnStat.RARE] / stats[ColumnStat.NOT_TEXT]
        return "too many distinct values" if rare_cells_a_site >= ENOUGH_TO_JUDGE else "too few rows with each value"
    return "category"


def why_constant(stats: Array) -> str:
    """For a column in which the federation can see only one value."""
    if stats[ColumnStat.UNAPPROVED] or stats[ColumnStat.TEXT]:
        return NOT_APPROVED
    if stats[ColumnStat.ADDRESS]:
        return "addresses"
    return "nearly constant" if stats[ColumnStat.RARE] else "constant"


def is_open_to_doubt(stats: Array) -> bool:
    return bool(stats[ColumnStat.NOT_KEPT] and stats[ColumnStat.NOT_VETTED])


def is_serial(stats: Array) -> bool:
    return _nearly_all(stats, ColumnStat.SERIAL)


def _number_or_reason(stats: Array) -> str:
    not_zero = stats[ColumnStat.PRESENT] - stats[ColumnStat.ZERO]  # Exports fill in 0 where a row has no time.
    if stats[ColumnStat.TIME] > 0.99 * not_zero:
        return "times"
    if stats[ColumnStat.ADDRESS_NUMBER] > 0.5 * not_zero:
        return "addresses as numbers"
    if _nearly_all(stats, ColumnStat.ASCENDING):
        return ROW_NUMBER
    return COUNTER if stats[ColumnStat.IN_ROW_ORDER] > stats[ColumnStat.OUT_OF_ROW_ORDER] else "number"


def _nearly_all(stats: Array, stat: ColumnStat) -> bool:
    return bool(stats[stat] >= max(ENOUGH_TO_JUDGE, 0.99 * stats[ColumnStat.PRESENT]))

"""Each column's kind, decided from the sums of its traits. leaks.py then looks at how it relates to the labels."""

from fedids.base import Array
from fedids_protocol.questions.survey import NOT_APPROVED, NUMERIC_SHARE, Trait

ROW_NUMBER = "only numbers the rows"
COUNTER = "a counter or a clock: it follows the order of the rows"
ENOUGH_TO_JUDGE = 50


def kind_or_reason(traits: Array) -> str:
    """`number`, `category` or `text`, or else why it is left out."""
    if not traits[Trait.PRESENT]:
        return "empty"
    if not traits[Trait.NOT_TEXT]:
        return "text"
    share = traits / traits[Trait.PRESENT]
    if share[Trait.ADDRESS] > 0.5:
        return "addresses"
    has_many_numbers = share[Trait.NUMBER] >= 0.5 and share[Trait.RARE] > 0.2 and traits[Trait.NOT_VETTED]
    if share[Trait.NUMBER] >= NUMERIC_SHARE or has_many_numbers:
        return _number_or_reason(traits) if is_open_to_doubt(traits) else "number"
    if not traits[Trait.NOT_KEPT]:
        return "category"
    if share[Trait.DATE] > 0.5:
        return "times"
    if share[Trait.TEXT] > 0.3:
        return "free text"
    if share[Trait.RARE] > 0.5:
        # A column that is nearly empty has only rare values too, however few different ones.
        rare_cells_a_site = traits[Trait.RARE] / traits[Trait.NOT_TEXT]
        return "too many distinct values" if rare_cells_a_site >= ENOUGH_TO_JUDGE else "too few rows with each value"
    return "category"


def why_constant(traits: Array) -> str:
    """For a column in which the federation can see only one value."""
    if traits[Trait.UNAPPROVED] or traits[Trait.TEXT]:
        return NOT_APPROVED
    if traits[Trait.ADDRESS]:
        return "addresses"
    return "nearly constant" if traits[Trait.RARE] else "constant"


def is_open_to_doubt(traits: Array) -> bool:
    return bool(traits[Trait.NOT_KEPT] and traits[Trait.NOT_VETTED])


def is_serial(traits: Array) -> bool:
    return _nearly_all(traits, Trait.SERIAL)


def _number_or_reason(traits: Array) -> str:
    not_zero = traits[Trait.PRESENT] - traits[Trait.ZERO]  # Exports fill in 0 where a row has no time.
    if traits[Trait.TIME] > 0.99 * not_zero:
        return "times"
    if traits[Trait.ADDRESS_NUMBER] > 0.5 * not_zero:
        return "addresses as numbers"
    if _nearly_all(traits, Trait.ASCENDING):
        return ROW_NUMBER
    return COUNTER if traits[Trait.IN_ROW_ORDER] > traits[Trait.OUT_OF_ROW_ORDER] else "number"


def _nearly_all(traits: Array, trait: Trait) -> bool:
    return bool(traits[trait] >= max(ENOUGH_TO_JUDGE, 0.99 * traits[Trait.PRESENT]))

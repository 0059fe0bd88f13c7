"""Which columns become features, decided from sums."""

import numpy as np

from fedids.base import Array
from fedids_protocol.questions.survey import Trait

ROW_NUMBER = "only numbers the rows"
RESTATES = "restates the label"
_ENOUGH_TO_JUDGE = 50
_LEAK_ERROR = 0.005


def kind_or_reason(traits: Array) -> str:
    """`number`, `category` or `text`, or else why it is left out."""
    if not traits[Trait.PRESENT]:
        return "empty"
    if not traits[Trait.NOT_TEXT]:
        return "text"
    share = traits / traits[Trait.PRESENT]
    if share[Trait.ADDRESS] > 0.5:
        return "addresses"
    if share[Trait.NUMBER] >= 0.95 or (
        share[Trait.NUMBER] >= 0.5 and share[Trait.RARE] > 0.2 and traits[Trait.NOT_VETTED]
    ):
        if is_open_to_doubt(traits) and share[Trait.UNIX_TIME] > 0.99:
            return "times"
        return ROW_NUMBER if is_open_to_doubt(traits) and _nearly_all(traits, Trait.ASCENDING) else "number"
    if not traits[Trait.NOT_KEPT]:
        return "category"
    reasons = {"times": share[Trait.DATE] > 0.5, "free text": share[Trait.TEXT] > 0.3}
    reasons["too many distinct values"] = share[Trait.RARE] > 0.5
    return next((reason for reason, applies in reasons.items() if applies), "category")


def is_open_to_doubt(traits: Array) -> bool:
    return bool(traits[Trait.NOT_KEPT] and traits[Trait.NOT_VETTED])


def is_serial(traits: Array) -> bool:
    return _nearly_all(traits, Trait.SERIAL)


def numbers_shuffled_rows(traits: Array, span: float) -> bool:
    """Whole numbers that never repeat, although there is hardly room for that by chance."""
    return is_serial(traits) and bool(span < 4 * traits[Trait.PRESENT])


def restating(counts: dict[str, Array]) -> list[str]:
    """Columns that alone tell benign rows from attacks, given each one's (2, codes) counts.

    Where many measurements do so the task is just easy, and only the columns of a few values are suspect.
    """
    perfect = [name for name, table in counts.items() if _separates(table)]
    measured = [name for name in perfect if np.count_nonzero(counts[name].sum(axis=0)) > 32]
    if len(measured) > 1 or len(counts) < 4:
        perfect = [name for name in perfect if name not in measured]
    return perfect if len(perfect) < len(counts) else []


def _separates(table: Array) -> bool:
    rows = table.sum(axis=1, keepdims=True)
    if rows.min() < _ENOUGH_TO_JUDGE // 2:
        return False
    mixed = np.sort((table / rows).min(axis=0))
    # A number cut at some value leaves one bin mixed, however exactly it gives the label.
    return bool(mixed[:-1].sum() / 2 <= _LEAK_ERROR / 5 and mixed[-1] / 2 <= max(_LEAK_ERROR, 2 / rows.min()))


def _nearly_all(traits: Array, trait: Trait) -> bool:
    return bool(traits[trait] >= max(_ENOUGH_TO_JUDGE, 0.99 * traits[Trait.PRESENT]))

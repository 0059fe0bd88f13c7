"""The edits that commands make to a site's approvals. Each returns a new `Sharing`, and writes nothing.

Column names are given normalised. Those in site.toml may have been typed by hand, and are normalised to compare them.
"""

from collections.abc import Iterable

from fedids.errors import InputError
from fedids.parsing import cells
from fedids.parsing.private_text import is_address
from fedids.records.labels.class_names import name_problem
from fedids.records.labels.labels import label_key
from fedids_client.policy.sharing import Sharing


def with_class(sharing: Sharing, name: str, *, is_benign: bool = False) -> Sharing:
    """Approve a class, also one that was withdrawn.

    Raises:
        InputError: The name may not be shared.
    """
    name = " ".join(name.split())
    if problem := name_problem(name):
        raise InputError(f"{name[:60]!r} cannot name a class: {problem}")
    sharing = sharing.replace(withdrawn=_other_classes(sharing.withdrawn, name))
    return sharing.with_class(name, is_benign=is_benign)


def without_class(sharing: Sharing, name: str) -> Sharing:
    """Withdraw a class, so that it does not leave even if the federation's model has it."""
    return sharing.replace(
        attacks=_other_classes(sharing.attacks, name),
        benign=_other_classes(sharing.benign, name),
        withdrawn=[*_other_classes(sharing.withdrawn, name), name],
    )


def with_column(sharing: Sharing, column: str) -> Sharing:
    """Approve a table's column, but none of its category values."""
    return sharing.replace(columns=[*_other_columns(sharing.columns, column), column])


def without_column(sharing: Sharing, column: str) -> Sharing:
    """Withdraw a column, with all its values."""
    return without_values(sharing, column).replace(columns=_other_columns(sharing.columns, column))


def with_standard_words(sharing: Sharing, column: str) -> Sharing:
    """Let public names of protocols, services and states be counted in this column."""
    return sharing.replace(standard_words=[*_other_columns(sharing.standard_words, column), column])


def with_values(sharing: Sharing, column: str, values: Iterable[str]) -> Sharing:
    """Approve further values of a column.

    Raises:
        InputError: One looks like an address.
    """
    words = set(map(cells.canonical, values))
    if addresses := sorted(filter(is_address, words)):
        raise InputError(f"{addresses[0][:60]!r} looks like an address, and no address is ever shared")
    return _replace_values(sharing, column, _approved_values(sharing, column) | words)


def without_values(sharing: Sharing, column: str, values: Iterable[str] | None = None) -> Sharing:
    """Withdraw values of a column: by default all of them, the standard words included.

    Raises:
        InputError: One of them is not listed.
    """
    if values is None:
        standard_words = _other_columns(sharing.standard_words, column)
        return _replace_values(sharing, column, set()).replace(standard_words=standard_words)
    words = set(map(cells.canonical, values))
    approved = _approved_values(sharing, column)
    if unlisted := sorted(words - approved):
        raise InputError(f"{unlisted[0][:60]!r} is not among the values that site.toml lists for {column!r}")
    return _replace_values(sharing, column, approved - words)


def _approved_values(sharing: Sharing, column: str) -> set[str]:
    lists = [words for name, words in sharing.values.items() if cells.normalise_text(name) == column]
    return {cells.canonical(word) for words in lists for word in words}


def _replace_values(sharing: Sharing, column: str, words: set[str]) -> Sharing:
    values = {name: sharing.values[name] for name in _other_columns(sharing.values, column)}
    if words:
        values[column] = sorted(words)
    return sharing.replace(values=values)


def _other_classes(names: Iterable[str], name: str) -> list[str]:
    return [other for other in names if label_key(other) != label_key(name)]


def _other_columns(names: Iterable[str], column: str) -> list[str]:
    return [other for other in names if cells.normalise_text(other) != column]

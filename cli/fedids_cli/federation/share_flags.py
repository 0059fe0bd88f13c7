"""Apply the flags of `fedids site share` to the `[sharing]` table of site.toml."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from fedids.errors import InputError
from fedids.parsing.cells import normalise_text
from fedids.readers.formats.header import find_column
from fedids.records import Records
from fedids.records.labels.labels import label_key
from fedids_client.policy import approvals, sharing_edits, site_data
from fedids_client.policy.first_approvals import has_standard_words
from fedids_client.policy.sharing import Sharing
from fedids_client.policy.site_policy import Policy
from fedids_client.privacy import suggestions, suppression
from fedids_client.privacy.standard_words import is_plain_number
from fedids_client.state.model_names import model_names

_COMMAND = "site share"  # For the audit log.


class ColumnValue(NamedTuple):
    """One category value of one column."""

    column: str
    value: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `COL=VALUE`, and raise `InputError` if either is missing."""
        column, _, value = text.partition("=")
        if not column.strip() or not value.strip():
            raise InputError(f"--value {text}: write it as COL=VALUE")
        return cls(column, value)


@dataclass(frozen=True)
class Names:
    """What is to be approved or withdrawn, spelt as the user typed it.

    Attributes:
        classes: From `--class`.
        columns: From `--column`.
        values: From `--value`.
        all_values_of: The columns from `--values`.
    """

    classes: list[str]
    columns: list[str]
    values: list[ColumnValue]
    all_values_of: list[str]


def approve(folder: Path, names: Names) -> Sharing:
    """Let these names leave the site, and return the new table. The data is read only if a column is named."""
    policy = Policy.read(folder)
    names_columns = names.columns or names.values or names.all_values_of
    records = site_data.read_files(folder, policy) if names_columns else None

    def edit(sharing: Sharing) -> Sharing:
        for name in names.classes:
            sharing = sharing_edits.with_class(sharing, name, is_benign=policy.is_benign(name))
        return sharing if records is None else _with_columns_and_values(sharing, names, records)

    return approvals.change(folder, _COMMAND, edit, records)


def withdraw(folder: Path, names: Names) -> Sharing:
    """Take these approvals back, and return the new table. The data is not read: it may no longer hold these names."""
    data = Policy.read(folder).data
    approved_elsewhere = {normalise_text(column) for column in (*data.keep, *data.text)}
    for column in names.columns:
        if normalise_text(column) in approved_elsewhere:
            raise InputError(f"first take {column!r} out of keep and text in site.toml, which approve it too")

    def edit(sharing: Sharing) -> Sharing:
        _check_known(names, sharing, folder)
        for name in names.classes:
            sharing = sharing_edits.without_class(sharing, name)
        for column, value in names.values:
            sharing = sharing_edits.without_values(sharing, normalise_text(column), [value])
        for column in names.all_values_of:
            sharing = sharing_edits.without_values(sharing, normalise_text(column))
        for column in names.columns:
            sharing = sharing_edits.without_column(sharing, normalise_text(column))
        return sharing

    return approvals.change(folder, _COMMAND, edit)


def _with_columns_and_values(sharing: Sharing, names: Names, records: Records) -> Sharing:
    table = records.inputs.columns
    value_counts_by_column = suggestions.word_columns(records)
    for typed in names.columns:
        column = find_column(typed, "--column", table)
        value_counts = value_counts_by_column.get(column, {})
        suggested = suggestions.suggested_values(records, column, value_counts)
        sharing = sharing_edits.with_column(sharing, column)
        sharing = sharing_edits.with_values(sharing, column, suggested)
        if has_standard_words(records, column, value_counts):
            sharing = sharing_edits.with_standard_words(sharing, column)
    for typed, value in names.values:
        sharing = sharing_edits.with_values(sharing, find_column(typed, "--value", table), [value])
    for typed in names.all_values_of:
        column = find_column(typed, "--values", table)
        common = suppression.countable(value_counts_by_column.get(column, {}))
        sharing = sharing_edits.with_values(sharing, column, [value for value in common if not is_plain_number(value)])
    return sharing


def _check_known(names: Names, sharing: Sharing, folder: Path) -> None:
    """A misspelt name must not pass for a withdrawal, while the real name goes on being shared."""
    classes = (*sharing.attacks, *sharing.benign, *sharing.withdrawn, *model_names(folder).known_attacks)
    known_classes = {label_key(name) for name in classes}
    for name in names.classes:
        if label_key(name) not in known_classes:
            raise InputError(f"neither site.toml nor the model has a class {name!r}")
    known_columns = {normalise_text(column) for column in (*sharing.columns, *sharing.standard_words, *sharing.values)}
    for column in (*names.columns, *names.all_values_of):
        if normalise_text(column) not in known_columns:
            raise InputError(f"site.toml approves no column {column!r}")

"""`fedids site share`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fedids_cli.options import Folder

if TYPE_CHECKING:
    from fedids.records import Records
    from fedids_client.policy.sharing import Sharing


def share(
    folder: Folder,
    classes: Annotated[list[str] | None, Option("--class", metavar="NAME", help="A class's name.")] = None,
    columns: Annotated[
        list[str] | None, Option("--column", metavar="COL", help="A new column, with the values that init would list.")
    ] = None,
    values: Annotated[list[str] | None, Option("--value", metavar="COL=VALUE", help="One category value.")] = None,
    whole_columns: Annotated[
        list[str] | None, Option("--values", metavar="COL", help="All the common values that a column has today.")
    ] = None,
    withdraw: Annotated[bool, Option("--withdraw", help="Take these approvals back.")] = False,
) -> None:
    """Approve names that may leave this site. Each option can be repeated, and the audit log has each change."""
    from fedids.errors import InputError
    from fedids.parsing.cells import normalise_text
    from fedids_cli.descriptions import describe_approvals
    from fedids_client.policy import approvals, sharing_edits, site_data
    from fedids_client.policy.site_policy import Policy

    if not (classes or columns or values or whole_columns):
        raise InputError("name what to share, with --class, --column, --value or --values")
    policy = Policy.read(folder)
    kept = set(map(normalise_text, [*policy.data.keep, *policy.data.text]))
    if withdraw and (still_used := [name for name in columns or () if normalise_text(name) in kept]):
        raise InputError(f"first take {still_used[0]!r} out of keep and text in site.toml, which approve it too")
    records = site_data.read_files(folder, policy) if (columns or values or whole_columns) and not withdraw else None
    pairs = [_column_and_value(text) for text in values or ()]

    def edit(sharing: "Sharing") -> "Sharing":
        if withdraw:
            _check_known(classes or [], sharing, folder)
            return _withdrawn(sharing, classes or [], columns or [], pairs, whole_columns or [])
        for name in classes or ():
            sharing = sharing_edits.with_class(sharing, name, is_benign=policy.is_benign(name))
        if records is not None:
            sharing = _with_columns(sharing, records, columns or [], pairs, whole_columns or [])
        return sharing

    describe_approvals(approvals.change(folder, "site share", edit, records))


def _column_and_value(text: str) -> tuple[str, str]:
    from fedids.errors import InputError

    column, _, value = text.partition("=")
    if not column.strip() or not value.strip():
        raise InputError(f"--value {text}: write it as COL=VALUE")
    return column, value


def _with_columns(
    sharing: "Sharing", records: "Records", columns: list[str], pairs: list[tuple[str, str]], whole_columns: list[str]
) -> "Sharing":
    from fedids.readers.formats.header import find_column
    from fedids_client.policy import sharing_edits
    from fedids_client.policy.first_approvals import has_standard_words
    from fedids_client.privacy import suggestions, suppression
    from fedids_client.privacy.standard_words import is_plain_number

    table, words = records.inputs.columns, suggestions.word_columns(records)
    for typed in columns:
        name = find_column(typed, "--column", table)
        sharing, rows = sharing_edits.with_column(sharing, name), words.get(name, {})
        sharing = sharing_edits.with_values(sharing, name, suggestions.suggested_values(records, name, rows))
        if has_standard_words(records, name, rows):
            sharing = sharing_edits.with_standard_words(sharing, name)
    for typed, value in pairs:
        sharing = sharing_edits.with_values(sharing, find_column(typed, "--value", table), [value])
    for typed in whole_columns:
        name = find_column(typed, "--values", table)
        common = suppression.countable(words.get(name, {}))
        sharing = sharing_edits.with_values(sharing, name, [word for word in common if not is_plain_number(word)])
    return sharing


def _check_known(classes: list[str], sharing: "Sharing", folder: Path) -> None:
    """A slip in a name must not pass for its withdrawal."""
    from fedids.errors import InputError
    from fedids.records.labels.labels import label_key
    from fedids_client.state.model_names import model_names

    known = [*sharing.attacks, *sharing.benign, *sharing.withdrawn, *model_names(folder).known_attacks]
    if unknown := [name for name in classes if label_key(name) not in map(label_key, known)]:
        raise InputError(f"neither site.toml nor the model has a class {unknown[0]!r}")


def _withdrawn(
    sharing: "Sharing", classes: list[str], columns: list[str], pairs: list[tuple[str, str]], whole_columns: list[str]
) -> "Sharing":
    """The site's data is not read, since it may no longer hold what is taken back."""
    from fedids.errors import InputError
    from fedids.parsing.cells import normalise_text
    from fedids_client.policy import sharing_edits

    approved = set(map(normalise_text, (*sharing.columns, *sharing.standard_words, *sharing.values)))
    if unknown := [name for name in (*columns, *whole_columns) if normalise_text(name) not in approved]:
        raise InputError(f"site.toml approves no column {unknown[0]!r}")
    for name in classes:
        sharing = sharing_edits.without_class(sharing, name)
    for name, value in pairs:
        sharing = sharing_edits.without_values(sharing, normalise_text(name), [value])
    for name in whole_columns:
        sharing = sharing_edits.without_values(sharing, normalise_text(name))
    for name in columns:
        sharing = sharing_edits.without_column(sharing, normalise_text(name))
    return sharing

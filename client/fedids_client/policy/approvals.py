"""Changes to what a site shares: they go into site.toml and into the audit log."""

import logging
import re
import stat
import tomllib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from fedids.errors import InputError
from fedids.parsing import cells
from fedids.parsing.private_text import is_address
from fedids.records import Records
from fedids.records.labels.class_names import name_problem
from fedids.records.labels.labels import label_key
from fedids.storage.atomic import replacing
from fedids_client.policy import audit
from fedids_client.policy.sharing import Sharing
from fedids_client.policy.site_policy import FILE_NAME, Policy

_VERSION_LINE = re.compile(r"^format_version *=.*$", re.MULTILINE)
_SHARING_TABLE = re.compile(r"^ *\[ *sharing\b.*\n(?:(?! *\[).*\n)*", re.MULTILINE)  # Up to the next heading.

log = logging.getLogger("fedids")


def approve_first(folder: Path, cause: str = "site init", records: Records | None = None) -> Sharing:
    """Give a policy without `[sharing]` one, from the site's data. `records` are its files', if they are at hand."""
    return change(folder, cause, lambda sharing: sharing, records)


def migrate(folder: Path) -> None:
    """Bring a site.toml of version 1 up to date, so that names which appear from now on need approval."""
    if Policy.read(folder).sharing is not None:
        return
    try:
        approve_first(folder, audit.MIGRATED)
        log.info("%s now lists what this site shares, under [sharing]. Check it with fedids site preview.", FILE_NAME)
    except (InputError, OSError) as error:  # The next training tries again.
        log.info("What this site shares could not be listed in %s yet: %s", FILE_NAME, error)


def change(folder: Path, cause: str, edit: Callable[[Sharing], Sharing], records: Records | None = None) -> Sharing:
    """`cause` is for the audit log."""
    with audit.policy_lock(folder):
        policy = Policy.read(folder)
        before = policy.approvals(folder, records)
        after = edit(before)
        if before != after:  # Whatever was edited by hand or migrated is not this command's doing.
            audit.record_approvals(folder, before, audit.EDITED if policy.sharing else audit.MIGRATED)
        if after != policy.sharing:
            text = _with_sharing(folder / FILE_NAME, after)
            audit.record_approvals(folder, after, cause)
            _write(folder / FILE_NAME, text)
        return after


def with_class(sharing: Sharing, name: str, *, is_benign: bool = False) -> Sharing:
    name = " ".join(name.split())
    if problem := name_problem(name):
        raise InputError(f"{name[:60]!r} cannot name a class: {problem}")
    sharing = sharing.model_copy(update={"withdrawn": _other_classes(sharing.withdrawn, name)})
    return sharing.with_class(name, is_benign=is_benign)


def without_class(sharing: Sharing, name: str) -> Sharing:
    lists = {
        "attacks": _other_classes(sharing.attacks, name),
        "benign": _other_classes(sharing.benign, name),
        "withdrawn": [*_other_classes(sharing.withdrawn, name), name],
    }
    return sharing.model_copy(update=lists)


def with_column(sharing: Sharing, column: str) -> Sharing:
    return sharing.model_copy(update={"columns": [*_other_columns(sharing.columns, column), column]})


def without_column(sharing: Sharing, column: str) -> Sharing:
    return without_values(sharing, column).model_copy(update={"columns": _other_columns(sharing.columns, column)})


def with_standard_words(sharing: Sharing, column: str) -> Sharing:
    return sharing.model_copy(update={"standard_words": [*_other_columns(sharing.standard_words, column), column]})


def with_values(sharing: Sharing, column: str, values: Iterable[str]) -> Sharing:
    words = set(map(cells.canonical, values))
    if addresses := sorted(filter(is_address, words)):
        raise InputError(f"{addresses[0][:60]!r} looks like an address, and no address is ever shared")
    return _with_exactly(sharing, column, _values_of(sharing, column) | words)


def without_values(sharing: Sharing, column: str, values: Iterable[str] | None = None) -> Sharing:
    """By default all of them, the standard words included."""
    if values is None:
        standard_words = _other_columns(sharing.standard_words, column)
        return _with_exactly(sharing, column, set()).model_copy(update={"standard_words": standard_words})
    words, approved = set(map(cells.canonical, values)), _values_of(sharing, column)
    if missing := sorted(words - approved):
        raise InputError(f"{missing[0][:60]!r} is not among the values that site.toml lists for {column!r}")
    return _with_exactly(sharing, column, approved - words)


def _values_of(sharing: Sharing, column: str) -> set[str]:
    lists = [words for name, words in sharing.values.items() if cells.normalise_text(name) == column]
    return {cells.canonical(word) for words in lists for word in words}


def _with_exactly(sharing: Sharing, column: str, words: set[str]) -> Sharing:
    values = {name: sharing.values[name] for name in _other_columns(sharing.values, column)}
    if words:
        values[column] = sorted(words)
    return sharing.model_copy(update={"values": values})


def _other_classes(names: Iterable[str], name: str) -> list[str]:
    return [other for other in names if label_key(other) != label_key(name)]


def _other_columns(names: Iterable[str], column: str) -> list[str]:
    return [other for other in names if cells.normalise_text(other) != column]


def _with_sharing(path: Path, sharing: Sharing) -> str:
    """The file's text, in which the other tables stay as they are, comments included."""
    before = path.read_text("utf-8-sig") + "\n"
    rest, versions = _VERSION_LINE.subn("format_version = 2", _SHARING_TABLE.sub("", before))
    after = ("" if versions else "format_version = 2\n") + rest.rstrip() + "\n\n" + sharing.as_toml()
    with suppress(tomllib.TOMLDecodeError):
        if tomllib.loads(after) == tomllib.loads(before) | {"format_version": 2, "sharing": sharing.model_dump()}:
            return after
    raise InputError(f"{path}: fedids cannot edit it as it is laid out; give [sharing] a heading of its own")


def _write(path: Path, text: str) -> None:
    mode = stat.S_IMODE(path.stat().st_mode)
    with replacing(path) as file:
        file.write(text.encode())
    path.chmod(mode)

"""Saving what a site shares: each change goes into site.toml and into the audit log."""

import logging
import re
import stat
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fedids.errors import InputError
from fedids.records import Records
from fedids.storage.atomic import write_file
from fedids_client.policy import audit
from fedids_client.policy.audit import ChangeCause
from fedids_client.policy.sharing import Sharing
from fedids_client.policy.site_data import approved_names
from fedids_client.policy.site_policy import FILE_NAME, FORMAT_VERSION, Policy

_VERSION_LINE = re.compile(r"^format_version *=.*$", re.MULTILINE)
_SHARING_TABLE = re.compile(r"^ *\[ *sharing\b.*\n(?:(?! *\[).*\n)*", re.MULTILINE)  # Up to the next heading.

log = logging.getLogger("fedids")


def create_policy(folder: Path, policy: Policy, records: Records) -> Sharing:
    """Write a new site's site.toml, with approvals chosen from the records of its files, and return those."""
    with audit.policy_lock(folder):
        sharing = approved_names(folder, policy, records)
        audit.record_approvals(folder, sharing, ChangeCause.INIT)
        write_file(folder / FILE_NAME, policy.replace(sharing=sharing).as_toml().encode())
    return sharing


def migrate(folder: Path) -> None:
    """Give a site.toml of version 1 its `[sharing]`, so that names which appear from now on need approval."""
    if Policy.read(folder).sharing is not None:
        return
    try:
        change(folder, ChangeCause.MIGRATED, lambda sharing: sharing)
        log.info("%s now lists what this site shares, under [sharing]. Check it with fedids site preview.", FILE_NAME)
    except (InputError, OSError) as error:  # The next training tries again.
        log.info("What this site shares could not be listed in %s yet: %s", FILE_NAME, error)


def change(folder: Path, cause: str, edit: Callable[[Sharing], Sharing], records: Records | None = None) -> Sharing:
    """Edit a site's approvals, and return the new ones.

    Args:
        folder: The site's folder.
        cause: The command that makes the change, for the audit log.
        edit: Gives the new approvals from the current ones. See `sharing_edits`.
        records: Those of the site's files, if the caller has read them.
    """
    path = folder / FILE_NAME
    with audit.policy_lock(folder):
        policy = Policy.read(folder)
        before = approved_names(folder, policy, records)
        after = edit(before)
        if before != after:  # Whatever was edited by hand or migrated is not this command's doing.
            audit.record_approvals(folder, before, ChangeCause.EDITED if policy.sharing else ChangeCause.MIGRATED)
        if after != policy.sharing:
            text = _text_with_sharing(path, after)
            audit.record_approvals(folder, after, cause)
            mode = stat.S_IMODE(path.stat().st_mode)
            write_file(path, text.encode(), mode)
            path.chmod(mode)  # The umask may have taken bits away.
        return after


def _text_with_sharing(path: Path, sharing: Sharing) -> str:
    """The file's text with a new `[sharing]`. The other tables stay as they are, comments included."""
    old_text = path.read_text("utf-8-sig") + "\n"
    version_line = f"format_version = {FORMAT_VERSION}"
    other_tables, replaced_lines = _VERSION_LINE.subn(version_line, _SHARING_TABLE.sub("", old_text))
    if not replaced_lines:
        other_tables = f"{version_line}\n{other_tables}"
    new_text = f"{other_tables.rstrip()}\n\n{sharing.as_toml()}"

    # The patterns do not know all of TOML, so the result is parsed to see that nothing else has changed.
    with suppress(tomllib.TOMLDecodeError):
        expected = tomllib.loads(old_text) | {"format_version": FORMAT_VERSION, "sharing": sharing.model_dump()}
        if tomllib.loads(new_text) == expected:
            return new_text
    raise InputError(f"{path}: fedids cannot edit it as it is laid out; give [sharing] a heading of its own")

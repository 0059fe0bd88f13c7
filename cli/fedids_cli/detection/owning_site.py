"""Find the site that a detector belongs to, whose policy says which class names are known and may be shared.

A detector need not belong to any site, and its own image lacks what `fedids_client` needs.
"""

import shlex
from pathlib import Path
from typing import NamedTuple

from fedids.errors import InputError
from fedids_cli.output.terminal import print_lines
from fedids_detect.alerts.verdict_names import KnownNames


class OwningSite(NamedTuple):
    """A site's folder, and the classes that its policy and its model name."""

    folder: Path
    class_names: KnownNames


def find_owning_site(state: Path) -> OwningSite | None:
    """Look in a detector's state folder, and above it, for a site.toml that names that folder as its detector's."""
    state = state.resolve()
    for folder in (state, *state.parents):
        if not (folder / "site.toml").exists():
            continue
        try:
            from fedids_client.policy.sharing import Sharing
            from fedids_client.policy.site_policy import Policy
            from fedids_client.state.model_names import model_names

            policy = Policy.read(folder)
        except (ImportError, InputError):  # Neither the detector's image nor a broken policy may stop an analyst.
            continue
        if (folder / policy.detector.state).resolve() == state:
            sharing = policy.sharing or Sharing()
            model_classes = model_names(folder).classes  # Benign first. Empty before the first model.
            benign = [*policy.data.benign, *sharing.benign, *model_classes[:1]]
            attacks = [*model_classes[1:], *sharing.attacks]
            return OwningSite(folder, KnownNames(benign, attacks, policy.classes, sharing.withdrawn))
    return None


def approve_class(site: OwningSite | None, name: str) -> None:
    """Let the site share this class's name, and say so. Without a site, say how it is done."""
    if site is None:
        print_lines(f"A site shares this name only after: fedids site share SITE --class {shlex.quote(name)}")
        return
    from fedids_client.policy import approvals, sharing_edits

    approvals.change(site.folder, "alerts mark --new-class", lambda sharing: sharing_edits.with_class(sharing, name))
    policy_file = site.folder / "site.toml"
    print_lines(f"{name!r} is approved in {policy_file}. The next training tells it to the coordinator and all sites.")

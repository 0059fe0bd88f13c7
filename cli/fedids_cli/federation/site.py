"""A site's commands."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedids.choices import Choices
from fedids_cli.data_options import takes_data_options
from fedids_cli.options import (
    Folder,
)


@takes_data_options()
def init(
    folder: Folder,
    invitation: Annotated[Path, Option(metavar="FILE", help="The federation's invitation.json.")],
    data: Annotated[list[Path], Option(metavar="FILE...", help="This site's tables, logs, or folders of logs.")],
    more_data: Annotated[list[Path] | None, Argument(hidden=True, metavar="")] = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="The site's name. By default, that of DIR.")
    ] = None,
    send_digests: Annotated[bool, Option("--send-digests", help="Tell the coordinator counts of alerts.")] = False,
    *,
    choices: Choices,
) -> None:
    """Make this site's keys, its policy, and DIR/request.json for the coordinator."""
    import numpy as np

    from fedids.storage.atomic import check_folder
    from fedids_certs.invitation import Invitation
    from fedids_certs.site import SiteIdentity
    from fedids_cli.descriptions import describe_approvals
    from fedids_cli.terminal import say
    from fedids_client.policy import approvals, site_data
    from fedids_client.policy.restricting import restrict_records
    from fedids_client.policy.site_policy import Policy
    from fedids_client.state.model_names import ModelNames
    from fedids_protocol.settings import validated

    invited = Invitation.read(invitation)
    table = asdict(choices) | {
        "files": [str(file.absolute()) for file in (*data, *(more_data or ()))],
        "incidents": choices.incidents.absolute() if choices.incidents else None,
        "alerts": [path.absolute() for path in choices.alerts],
    }
    policy = validated(Policy, {"data": table, "detector": {"send_digests": send_digests}})
    check_folder(folder)
    records = site_data.read_files(folder, policy)
    identity = SiteIdentity.create(folder, invited, name or folder.resolve().name)
    approved = approvals.create_policy(folder, policy, records)
    benign_names = [label.spelling for label in records.labels.distinct if not label.is_attack]
    named = ", ".join(benign_names) or "none; if that is wrong, edit site.toml"
    say(f"Read {len(records):,} rows. " + ("It joins without labels." if choices.unlabelled else f"Benign: {named}."))
    say(*records.notes)
    describe_approvals(approved, restrict_records(records, np.zeros(len(records), bool), approved, ModelNames()))
    say(
        f"Digests are {'on' if send_digests else 'off'} (send_digests in site.toml). They tell the coordinator,"
        " unmasked, this site's counts of alerts by class, severity and minute, its drift and its health."
        " They hold no address.",
        f"See all that this site would contribute with: fedids site preview {folder}",
        f"Send {folder / 'request.json'} to the coordinator. It holds only public keys.",
        "Compare these fingerprints with the coordinator's, by another channel:",
        f"  the federation at {invited.address}: {invited.fingerprint}",
        f"  this site, {identity.request.name}: {identity.request.fingerprint}",
    )


def run(folder: Folder) -> None:
    """Take part in the federation until stopped."""
    from fedids.storage.process_lock import running
    from fedids_certs.site import SiteIdentity
    from fedids_cli.terminal import log_to_stderr

    SiteIdentity(folder)
    log_to_stderr()
    with running(folder):
        (folder / "connection.json").unlink(missing_ok=True)
        from fedids_client.policy import approvals
        from fedids_client.service.daemon import SiteDaemon

        approvals.migrate(folder)
        SiteDaemon(folder).run()


def preview(folder: Folder) -> None:
    """Show, offline and in plain words, what this site's data would contribute."""
    from fedids_cli.descriptions import describe_contribution
    from fedids_client.policy.site_data import read_training_records
    from fedids_client.policy.site_policy import Policy

    policy = Policy.read(folder)
    describe_contribution(read_training_records(folder, policy).records, policy)


def approve(folder: Folder) -> None:
    """Put the model that is waiting for approval to use."""
    from fedids_certs.site import SiteIdentity
    from fedids_client.state import models

    print(f"Model {models.approve(folder, SiteIdentity(folder).invitation)} is now model.fedids.")


def trust(
    folder: Folder,
    peer: Annotated[str, Argument(metavar="PEER")],
    fingerprint: Annotated[str, Argument(metavar="FINGERPRINT", help="As the peer itself reads it to you.")],
) -> None:
    """Pin a peer's new key."""
    from fedids_certs.site import SiteIdentity

    SiteIdentity(folder).trust(peer, fingerprint)
    print(f"Pinned the new key of {peer}.")

"""The coordinator's commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedids_cli.options import Folder, OptionalSeed, Recipe, SettingsFile, Strategy, chosen_settings


def init(
    folder: Folder,
    host: Annotated[str, Option(metavar="NAME", help="The name or address at which the sites reach this machine.")],
    port: Annotated[int, Option(min=1, max=65535, metavar="N", help="The one port that the sites use.")],
) -> None:
    """Make the federation's authority, and DIR/invitation.json for the sites."""
    from fedids_certs.authority import Authority

    invitation = Authority.create(folder, host, port).invitation
    print(f"Send {folder / 'invitation.json'} to each site. It holds no secret.")
    print(f"Compare this fingerprint with theirs, by another channel: {invitation.fingerprint}")


def admit(
    folder: Folder,
    request: Annotated[Path, Argument(metavar="REQUEST", help="A site's request.json.")],
    name: Annotated[str | None, Option("--name", metavar="NAME", help="Another name than the one it asks for.")] = None,
) -> None:
    """Put a site on the roster."""
    from fedids_certs.authority import Authority

    site = Authority(folder).admit(request, name)
    print(f"Admitted {site.name}. Compare this fingerprint with theirs, by another channel: {site.fingerprint}")


def revoke(folder: Folder, site: Annotated[str, Argument(metavar="SITE", help="Its name or fingerprint.")]) -> None:
    """Take a site off the roster. A running coordinator shuts it out at once."""
    from fedids_certs.authority import Authority

    print(f"Revoked {Authority(folder).revoke(site).name}.")


def renew(folder: Folder) -> None:
    """Renew the certificates. A running coordinator takes them up."""
    from fedids_certs.authority import Authority

    authority = Authority(folder)
    authority.renew()
    print(f"The coordinator's certificate now expires on {authority.server_expires:%Y-%m-%d}.")


def coordinator(
    folder: Folder,
    listen: Annotated[str | None, Option(metavar="ADDRESS", help="Listen on this address alone.")] = None,
) -> None:
    """Run the coordinator until it is stopped."""
    from fedids.running import running
    from fedids_certs.authority import Authority
    from fedids_cli.terminal import log_to_stderr

    Authority(folder)
    log_to_stderr()
    with running(folder):
        from fedids_server.service.coordinator import serve

        serve(folder, listen)


def train(
    folder: Folder,
    recipe: Recipe = None,
    strategy: Strategy = None,
    seed: OptionalSeed = None,
    settings: SettingsFile = None,
    patience: Annotated[float, Option(min=3, metavar="S", help="Seconds to wait for a site that is silent.")] = 60,
    deadline: Annotated[float, Option(min=1, metavar="S", help="Seconds to wait for one answer.")] = 1800,
) -> None:
    """Train with the admitted sites, through the running coordinator.

    Returns when each site has its model.
    """
    from fedids.errors import InputError
    from fedids.results import Results
    from fedids_certs.authority import Authority
    from fedids_cli import terminal
    from fedids_protocol.errors import ProtocolError
    from fedids_server.service import orders

    if not Authority(folder).roster().sites:
        raise InputError(f"{folder}: no site is on the roster; add some with fedids federation admit")
    chosen = chosen_settings(settings, recipe=recipe, strategy=strategy, seed=seed)
    training = orders.place(folder, orders.Order(settings=chosen, patience_s=patience, deadline_s=deadline))
    told = 0
    with terminal.trip_progress() as progress:
        for report in orders.follow(folder, training):
            terminal.say(*report.lines[told:])
            told = len(report.lines)
            if report.state == "running":
                progress(report.stage, report.trips, report.expected_trips)
    if report.failure:
        raise (InputError if report.state == "bad input" else ProtocolError)(report.failure)
    results = Results.model_validate_json((training.path / "metrics.json").read_bytes())
    terminal.show_results(results, folder)

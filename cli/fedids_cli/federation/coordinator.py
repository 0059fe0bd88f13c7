"""The coordinator's commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedids_cli.options import Folder, OptionalSeed, Recipe, SettingsFile, Strategy


def init(
    folder: Folder,
    host: Annotated[str, Option(metavar="NAME", help="The name or address at which the sites reach this machine.")],
    port: Annotated[int, Option(min=1, max=65535, metavar="N", help="The one port that the sites use.")],
) -> None:
    """Make the federation's authority, and DIR/invitation.json for the sites.

    If DIR holds a backup of authority.key, the same federation is restored.
    """
    from fedids_certs.authority import Authority, is_federation

    is_restored = is_federation(folder)
    invitation = Authority.create(folder, host, port).invitation
    if is_restored:
        print(f"Restored the federation {invitation.fingerprint} from its key.")
        print("Admit each site's request.json again, under its old name, and train.")
        print(f"Sites need the new invitation.json only if {invitation.address} is a new address.")
        return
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
    update_every: Annotated[float | None, Option(min=0.001, metavar="HOURS", help="Run quick updates.")] = None,
    train_every: Annotated[float | None, Option(min=0.001, metavar="HOURS", help="Run full trainings.")] = None,
    on_digests: Annotated[
        bool, Option(help="Train on drift or for a site left behind, and update on verdicts.")
    ] = True,
    least_gap: Annotated[float, Option(min=0, metavar="MINUTES", help="Before a training that nobody asked for.")] = 15,
    call_every: Annotated[float, Option(min=0.2, metavar="S", help="How often to ask for digests.")] = 30,
    webhook: Annotated[str | None, Option(metavar="URL", envvar="FEDIDS_WEBHOOK", help="Post notices here.")] = None,
) -> None:
    """Run the coordinator until it is stopped."""
    from fedids.storage.process_lock import running
    from fedids_certs.authority import Authority
    from fedids_cli.terminal import log_to_stderr

    Authority(folder)
    log_to_stderr()
    with running(folder):
        from fedids_server.service.jobs.schedule import Schedule
        from fedids_server.service.main import serve

        serve(folder, listen, Schedule(call_every, update_every, train_every, least_gap, on_digests, webhook))


def console(
    folder: Folder, port: Annotated[int, Option(min=0, max=65535, metavar="N", help="On loopback.")] = 8480
) -> None:
    """Serve a page that shows the federation."""
    from fedids_server.service.console import serve

    serve(folder, port, lambda address: print(f"Open {address}", flush=True))


def train(
    folder: Folder,
    update: Annotated[bool, Option("--update", help="Adapt the current model to the latest labels, quickly.")] = False,
    forget: Annotated[
        list[str] | None, Option(metavar="CLASS", help="Let the model lose a class that no site has rows of.")
    ] = None,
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
    from fedids_certs.authority import Authority
    from fedids_cli import terminal
    from fedids_protocol.errors import ProtocolError
    from fedids_protocol.messages import Decision
    from fedids_protocol.settings import Settings
    from fedids_server.service.jobs import folders

    if not Authority(folder).roster().sites:
        raise InputError(f"{folder}: no site is on the roster; add some with fedids federation admit")
    if update and (recipe or strategy):
        raise InputError("an update keeps the model's recipe and strategy")
    if update and forget:
        raise InputError("an update keeps every class; use --forget without --update")
    current = folders.adopted(folder) if update else None
    earlier = current.job.settings if current else None
    if earlier:
        chosen = earlier.overridden(settings, seed=seed)
    else:
        chosen = Settings.from_recipe(recipe, settings, strategy=strategy, seed=seed)
    job = folders.TrainingJob(
        settings=chosen, is_update=update, forget=tuple(forget or ()), patience_s=patience, deadline_s=deadline
    )
    told = 0
    with terminal.round_progress() as progress:
        for training, report in folders.follow(folder, folders.place(folder, job)):  # noqa: B007
            terminal.say(*report.lines[told:])
            told = max(told, len(report.lines))
            if report.state == "running":
                progress(report.stage, report.rounds, report.expected_rounds)
    if report.failure:
        raise (InputError if report.state == "bad input" else ProtocolError)(report.failure)
    terminal.show_results(training.results(), folder)
    if refusing := report.sites_with(Decision.REFUSED):
        raise ProtocolError(f"model {training.number} is the federation's, but {', '.join(refusing)} did not take it")

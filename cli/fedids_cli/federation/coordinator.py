"""`fedids coordinator`, `train` and `console`: run the coordinator, and work with a running one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fedids_cli.options import Folder, OptionalSeed, Recipe, SettingsFile, Strategy

if TYPE_CHECKING:
    from fedids_server.service.jobs.documents import TrainingJob


def coordinator(
    folder: Folder,
    listen: Annotated[str | None, Option(metavar="ADDRESS", help="Listen on this address alone.")] = None,
    update_every: Annotated[float | None, Option(min=0.001, metavar="HOURS", help="Run quick updates.")] = None,
    train_every: Annotated[float | None, Option(min=0.001, metavar="HOURS", help="Run full trainings.")] = None,
    on_digests: Annotated[
        bool, Option(help="Act on health reports: train on drift or for a site left behind, and update on verdicts.")
    ] = True,
    least_gap: Annotated[
        float, Option(min=0, metavar="MINUTES", help="The shortest wait between a training and an automatic one.")
    ] = 15,
    call_every: Annotated[
        float, Option(min=0.2, metavar="S", help="Seconds between requests for the sites' status and health reports.")
    ] = 30,
    webhook: Annotated[str | None, Option(metavar="URL", envvar="FEDIDS_WEBHOOK", help="Post notices here.")] = None,
) -> None:
    """Run the coordinator until it is stopped."""
    from fedids.storage.process_lock import running
    from fedids_certs.authority import Authority
    from fedids_cli.output.terminal import log_to_stderr

    Authority(folder)  # Refuse a wrong folder before a lock file is made in it.
    log_to_stderr()
    with running(folder):
        # These take seconds to import, and `fedids train` should find the lock meanwhile.
        from fedids_server.service.jobs.schedule import Schedule
        from fedids_server.service.main import serve

        schedule = Schedule(
            call_every_s=call_every,
            update_every_h=update_every,
            train_every_h=train_every,
            least_gap_min=least_gap,
            on_digests=on_digests,
            webhook=webhook,
        )
        serve(folder, listen, schedule)


def console(
    folder: Folder, port: Annotated[int, Option(min=0, max=65535, metavar="N", help="The port, on loopback.")] = 8480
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
    from fedids_protocol.settings import Settings
    from fedids_server.service.jobs import folders
    from fedids_server.service.jobs.documents import TrainingJob

    if not Authority(folder).roster().sites:
        raise InputError(f"{folder}: no site is on the roster; add some with fedids federation admit")
    if update and (recipe or strategy):
        raise InputError("an update keeps the model's recipe and strategy")
    if update and forget:
        raise InputError("an update keeps every class; use --forget without --update")

    to_update = folders.adopted(folder) if update else None
    if to_update:
        chosen = to_update.job.settings.overridden(settings, seed=seed)
    else:
        chosen = Settings.from_recipe(recipe, settings, strategy=strategy, seed=seed)
    job = TrainingJob(
        settings=chosen, is_update=update, forget=tuple(forget or ()), patience_s=patience, deadline_s=deadline
    )
    _submit_and_follow(folder, job)


def _submit_and_follow(folder: Path, job: "TrainingJob") -> None:
    """Print the job's progress and then its results. Raise if it fails, or if a site refuses its model."""
    from fedids.errors import InputError
    from fedids_cli.output.terminal import print_lines
    from fedids_cli.output.training import round_progress, show_results
    from fedids_protocol.errors import ProtocolError
    from fedids_protocol.messages import Decision
    from fedids_server.service.jobs import folders
    from fedids_server.service.jobs.documents import JobState

    lines_printed = 0
    with round_progress() as progress:
        for training, report in folders.follow(folder, folders.submit(folder, job)):  # noqa: B007 - used after the loop.
            print_lines(*report.lines[lines_printed:])
            lines_printed = max(lines_printed, len(report.lines))
            if report.state is JobState.RUNNING:
                progress(report.stage, report.rounds, report.expected_rounds)
    if report.failure and report.state is JobState.BAD_INPUT:
        raise InputError(report.failure)
    if report.failure:
        raise ProtocolError(report.failure)
    show_results(training.results(), folder)
    if refusing := report.sites_with(Decision.REFUSED):
        raise ProtocolError(f"model {training.number} is the federation's, but {', '.join(refusing)} did not take it")

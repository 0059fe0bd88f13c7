"""Commands that train on one machine."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fedids_cli.options import (
    Benign,
    Drop,
    Entity,
    Keep,
    Label,
    OptionalSeed,
    Recipe,
    Seed,
    SettingsFile,
    Strategy,
    Time,
    chosen_settings,
)

if TYPE_CHECKING:
    from fedids_sim.simulation import Run

Out = Annotated[Path, Option(metavar="DIR", help="Where model.fedids, metrics.json and report.html go.")]


def demo(out: Out = Path("runs/demo"), seed: Seed = 0) -> None:
    """Train four sites on synthetic traffic."""
    from fedids.output import check_folder
    from fedids_cli import terminal
    from fedids_protocol.settings import Settings
    from fedids_sim import simulation
    from fedids_sim.demo import write_demo_sites

    check_folder(out)
    files = write_demo_sites(out, seed)
    terminal.say(f"{len(files)} sites, each with synthetic traffic and only some of the attacks.")
    with terminal.trip_progress() as progress:
        run = simulation.simulate(files, settings=Settings(seed=seed), progress=progress, synthetic=True)
    _finish(run, out)


def simulate(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Tables or labelled Zeek conn logs.")],
    out: Out,
    label: Label = None,
    benign: Benign = None,
    drop: Drop = None,
    keep: Keep = None,
    time: Time = None,
    entity: Entity = None,
    sites: Annotated[int | None, Option(min=1, metavar="N", help="Deal the rows out to this many sites.")] = None,
    partition: Annotated[str | None, Option(metavar="HOW", help="iid, dirichlet:ALPHA, solo or by:COL.")] = None,
    recipe: Recipe = None,
    strategy: Strategy = None,
    test_share: Annotated[float, Option(metavar="F", help="Rows kept for testing; 0 skips the baselines.")] = 0.3,
    seed: OptionalSeed = None,
    settings: SettingsFile = None,
) -> None:
    """Train one detector across simulated sites.

    Without --sites, each file is one site.
    """
    from fedids.output import check_folder
    from fedids.records import Choices
    from fedids_cli import terminal
    from fedids_sim import simulation

    chosen = chosen_settings(settings, recipe=recipe, strategy=strategy, seed=seed)
    choices = Choices(label, benign or (), drop or (), keep or (), time, entity)
    check_folder(out)
    with terminal.trip_progress() as progress:
        run = simulation.simulate(
            files, choices, sites=sites, partition=partition, test_share=test_share, settings=chosen, progress=progress
        )
    _finish(run, out)


def _finish(run: "Run", out: Path) -> None:
    from fedids_cli import terminal

    run.save(out)
    terminal.show_results(run.results, out)

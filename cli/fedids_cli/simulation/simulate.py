"""Commands that train on one machine."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fedids.choices import Choices
from fedids_cli.data_options import takes_data_options
from fedids_cli.options import (
    OptionalSeed,
    Recipe,
    Seed,
    SettingsFile,
    Sites,
    Strategy,
)

if TYPE_CHECKING:
    from fedids_sim.simulation import Run

Out = Annotated[Path, Option(metavar="DIR", help="Where model.fedids, metrics.json and report.html go.")]


def demo(out: Out = Path("runs/demo"), seed: Seed = 0) -> None:
    """Train four sites on synthetic traffic, and detect attacks that one of them has never seen."""
    from fedids.storage.atomic import check_folder
    from fedids_cli import terminal
    from fedids_cli.detection import detect
    from fedids_protocol.settings import Settings
    from fedids_sim import simulation
    from fedids_sim.demo import write_demo_sites, write_new_traffic

    check_folder(out)
    files = write_demo_sites(out, seed)
    terminal.say(f"{len(files)} sites, each with synthetic traffic and only some of the attacks.")
    with terminal.round_progress() as progress:
        run = simulation.simulate(files, settings=Settings(seed=seed), progress=progress, synthetic=True)
    _finish(run, out)
    detect.show_demo_alerts(out, write_new_traffic(out, seed))


@takes_data_options()
def simulate(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Tables, sensors' logs, or folders of them.")],
    out: Out,
    sites: Sites = None,
    partition: Annotated[str | None, Option(metavar="HOW", help="iid, dirichlet:ALPHA, solo or by:COL.")] = None,
    recipe: Recipe = None,
    strategy: Strategy = None,
    test_share: Annotated[float, Option(metavar="F", help="Rows kept for testing; 0 skips the baselines.")] = 0.3,
    seed: OptionalSeed = None,
    settings: SettingsFile = None,
    *,
    choices: Choices,
) -> None:
    """Train one detector across simulated sites.

    Without --sites, each file is one site.
    """
    from fedids.storage.atomic import check_folder
    from fedids_cli import terminal
    from fedids_protocol.settings import Settings
    from fedids_sim import simulation

    chosen = Settings.from_recipe(recipe, settings, strategy=strategy, seed=seed)
    check_folder(out)
    with terminal.round_progress() as progress:
        run = simulation.simulate(
            files, choices, sites=sites, partition=partition, test_share=test_share, settings=chosen, progress=progress
        )
    _finish(run, out)


def _finish(run: "Run", out: Path) -> None:
    from fedids_cli import terminal

    command = {"command": shlex.join(["fedids", *sys.argv[1:]])}
    replace(run, results=run.results.model_copy(update=command)).save(out)
    terminal.show_results(run.results, out)

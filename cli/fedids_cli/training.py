"""Commands that train on one machine."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fedids_cli.options import Benign, Drop, Entity, Keep, Label, Seed, Time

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
    recipe: Annotated[str | None, Option(metavar="NAME", help="The members to train.")] = None,
    strategy: Annotated[str | None, Option(metavar="NAME", help="balanced, fedavg or fedprox.")] = None,
    test_share: Annotated[float, Option(metavar="F", help="Rows kept for testing; 0 skips the baselines.")] = 0.3,
    seed: Annotated[int | None, Option(metavar="S", help="The same seed gives the same model.")] = None,
    settings: Annotated[Path | None, Option(metavar="FILE", help="Further settings, as TOML.")] = None,
) -> None:
    """Train one detector across simulated sites.

    Without --sites, each file is one site.
    """
    from fedids.output import check_folder
    from fedids.records import Choices
    from fedids_cli import terminal
    from fedids_protocol.settings import Settings, read_toml, validated
    from fedids_sim import simulation

    flags = {
        name: value
        for name, value in {"recipe": recipe, "strategy": strategy, "seed": seed}.items()
        if value is not None
    }
    chosen = validated(Settings, (read_toml(Settings, settings).model_dump() if settings else {}) | flags)
    choices = Choices(label, benign or (), drop or (), keep or (), time, entity)
    check_folder(out)
    with terminal.trip_progress() as progress:
        run = simulation.simulate(
            files, choices, sites=sites, partition=partition, test_share=test_share, settings=chosen, progress=progress
        )
    _finish(run, out)


def _finish(run: "Run", out: Path) -> None:
    from fedids_cli import terminal
    from fedids_report import summary

    run.save(out)
    results = run.results
    if reasons := [f"{name} ({why})" for name, why in results.left_out.items() if why != "not part of the flow record"]:
        terminal.say(f"Left out: {', '.join(reasons)}.")
    terminal.say(*results.notes, summary.cost(results), f"Wrote model.fedids, metrics.json and report.html to {out}.")
    terminal.show(summary.comparison(results))
    terminal.say(summary.headline(results))

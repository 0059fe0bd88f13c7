"""Commands for a researcher's tables."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedids.choices import Choices
from fedids_cli.data_options import takes_data_options
from fedids_cli.options import (
    Seed,
    SettingsFile,
    Sites,
)

Files = Annotated[list[Path], Argument(metavar="FILE...", help="Labelled tables or logs.")]
_HOW = "iid, dirichlet:ALPHA, solo or by:COL."
_REFUSED_BY_PARTITION = {
    "days": "partition takes files, and no folders",
    "memory_mb": "partition writes every row, and samples none",
}


@takes_data_options()
def compare(
    files: Files,
    out: Annotated[Path, Option(metavar="DIR", help="Where the runs, table.csv, table.tex and chart.svg go.")],
    method: Annotated[
        list[str] | None,
        Option("--method", "--recipe", metavar="NAME", help="A recipe or a baseline. Repeat for more."),
    ] = None,
    sites: Sites = None,
    partition: Annotated[list[str] | None, Option(metavar="HOW", help=f"{_HOW} Repeat for more.")] = None,
    seeds: Annotated[int, Option(min=1, metavar="N", help="How many runs of each.")] = 3,
    folds: Annotated[
        int | None, Option(min=2, max=100, metavar="K", help="Stratified folds, in place of seeds.")
    ] = None,
    test_share: Annotated[float, Option(min=0.01, metavar="F", help="Rows kept for testing.")] = 0.3,
    test: Annotated[Path | None, Option(metavar="FILE", help="An official test file, in place of a share.")] = None,
    binary: Annotated[bool, Option("--binary", help="Only attack or benign.")] = False,
    rounds: Annotated[int | None, Option(metavar="N", help="Of the networks.")] = None,
    local_epochs: Annotated[float | None, Option(metavar="N", help="Passes over a site's rows in a round.")] = None,
    participation: Annotated[float | None, Option(metavar="F", help="The share of sites in a round.")] = None,
    settings: SettingsFile = None,
    *,
    choices: Choices,
) -> None:
    """Compare recipes and baselines on the same splits.

    Run it again to go on from where it stopped.
    """
    from fedids.storage.atomic import check_folder
    from fedids_cli.terminal import say, show
    from fedids_report.comparison import table
    from fedids_sim.comparing import study as comparing

    check_folder(out)
    methods = [name.strip() for names in method or comparing.USUAL_METHODS for name in names.split(",")]
    networks = {"rounds": rounds, "local_epochs": local_epochs, "participation": participation}
    changes = {"networks": {name: value for name, value in networks.items() if value is not None}}
    runs = comparing.compare(
        comparing.Study(
            files=files,
            choices=choices,
            methods=methods,
            settings_file=settings,
            overrides=changes,
            partitions=partition or (),
            sites=sites,
            seeds=seeds,
            folds=folds,
            test_share=test_share,
            test_file=test,
            binary=binary,
        ),
        out,
        say,
    )
    measures = ("macro_f1", "caught", "false_alarms", "caught_at_threshold", "false_alarms_at_threshold", "seconds")
    show(table(runs, measures))
    say(f"Wrote table.csv, table.tex and chart.svg to {out}.")


@takes_data_options(refused=_REFUSED_BY_PARTITION)
def partition(
    files: Files,
    out: Annotated[Path, Option(metavar="DIR", help="Where site-0.csv and so on go.")],
    sites: Sites = None,
    partition: Annotated[str, Option(metavar="HOW", help=_HOW)] = "iid",
    test_share: Annotated[float, Option(min=0, max=0.9, metavar="F", help="Rows to put in test.csv.")] = 0,
    seed: Seed = 0,
    *,
    choices: Choices,
) -> None:
    """Write the sites of a simulation as files."""
    from fedids.storage.atomic import check_folder
    from fedids_cli.terminal import say
    from fedids_sim.splits.partitions import Partition
    from fedids_sim.splits.site_files import write_sites

    check_folder(out)
    written = write_sites(files, choices, sites, Partition.parse(partition), test_share, seed, out)
    say(*(f"{path}: {rows:,} rows" for path, rows in written.items()))

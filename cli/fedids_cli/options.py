"""Arguments and options that several commands share. Those about reading data are in `data_options`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

PARTITIONS_HELP = "iid, dirichlet:ALPHA, solo or by:COL."

Folder = Annotated[Path, Argument(metavar="DIR")]
StateFolder = Annotated[Path, Argument(metavar="DIR", help="The detector's --state folder.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL")]
RunFolder = Annotated[Path, Option(metavar="DIR", help="Where model.fedids, metrics.json and report.html go.")]
Allowlist = Annotated[Path | None, Option(metavar="FILE", help="An allowlist: a CSV of host, port, class and until.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="S", help="The same seed gives the same result.")]
OptionalSeed = Annotated[int | None, Option(metavar="S", help="The same seed gives the same model.")]
Sites = Annotated[int | None, Option(min=1, metavar="N", help="Divide the rows among this many sites.")]
Recipe = Annotated[str | None, Option(metavar="NAME|FILE", help="default, a published method, or a TOML file.")]
Strategy = Annotated[str | None, Option(metavar="NAME", help="balanced, fedavg, fedprox or package.module:Class.")]
SettingsFile = Annotated[Path | None, Option(metavar="FILE", help="Further settings, as TOML.")]

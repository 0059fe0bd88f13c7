"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Folder = Annotated[Path, Argument(metavar="DIR")]
State = Annotated[Path, Argument(metavar="DIR", help="The detector's --state folder.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL")]
Allow = Annotated[Path | None, Option(metavar="FILE", help="An allowlist: a CSV of host, port, class and until.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="S", help="The same seed gives the same result.")]
OptionalSeed = Annotated[int | None, Option(metavar="S", help="The same seed gives the same model.")]
Sites = Annotated[int | None, Option(min=1, metavar="N", help="Deal the rows out to this many sites.")]
Recipe = Annotated[str | None, Option(metavar="NAME|FILE", help="default, a published method, or a TOML file.")]
Strategy = Annotated[str | None, Option(metavar="NAME", help="balanced, fedavg, fedprox or package.module:Class.")]
SettingsFile = Annotated[Path | None, Option(metavar="FILE", help="Further settings, as TOML.")]

"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from fedids.records import Choices

Folder = Annotated[Path, Argument(metavar="DIR")]
State = Annotated[Path, Argument(metavar="DIR", help="The detector's --state folder.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL")]
Label = Annotated[str | None, Option(metavar="COL", help="The column that holds each row's class.")]
Benign = Annotated[list[str] | None, Option(metavar="NAME", help="A class that is no attack. Repeat for more.")]
Drop = Annotated[list[str] | None, Option(metavar="COL", help="A column to leave out. Repeat for more.")]
Keep = Annotated[list[str] | None, Option(metavar="COL", help="A column to use although it looks leaky or like text.")]
Time = Annotated[str | None, Option(metavar="COL", help="A table's time column. Its last rows are then the test rows.")]
Entity = Annotated[str | None, Option(metavar="COL", help="A table's host or device column, for the sequence models.")]
Text = Annotated[list[str] | None, Option(metavar="COL", help="A text column whose common words may be features.")]
Unlabelled = Annotated[bool, Option("--unlabelled", help="Use the rows as traffic of unknown kind.")]
Incidents = Annotated[Path | None, Option(metavar="FILE", help="Labels from a CSV of host, from, to and class.")]
Alerts = Annotated[list[Path] | None, Option(metavar="FILE", help="Labels from the alerts in Suricata's EVE file.")]
AsFlows = Annotated[bool, Option("--as-flows", help="Read a table that has addresses as flows.")]
Days = Annotated[float | None, Option(min=0.01, metavar="N", help="Of a folder, read so many days' logs (30).")]
IncrementalState = Annotated[
    float | None, Option(min=1, metavar="MB", help="Sample each site's flows to fit in this (2000).")
]
Allow = Annotated[Path | None, Option(metavar="FILE", help="An allowlist: a CSV of host, port, class and until.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="S", help="The same seed gives the same result.")]
OptionalSeed = Annotated[int | None, Option(metavar="S", help="The same seed gives the same model.")]
Sites = Annotated[int | None, Option(min=1, metavar="N", help="Deal the rows out to this many sites.")]
Recipe = Annotated[str | None, Option(metavar="NAME|FILE", help="default, a published method, or a TOML file.")]
Strategy = Annotated[str | None, Option(metavar="NAME", help="balanced, fedavg, fedprox or package.module:Class.")]
SettingsFile = Annotated[Path | None, Option(metavar="FILE", help="Further settings, as TOML.")]


def about_data(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's arguments that say how to read its data, where they were given."""
    from fedids.records import Choices

    return {name: value for name, value in arguments.items() if name in Choices.__dataclass_fields__ and value}


def choices_from(arguments: dict[str, Any]) -> "Choices":
    from fedids.records import Choices

    return Choices(**about_data(arguments))

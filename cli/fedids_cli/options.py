"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from fedids_protocol.settings import Settings

Folder = Annotated[Path, Argument(metavar="DIR")]
Label = Annotated[str | None, Option(metavar="COL", help="The column that holds each row's class.")]
Benign = Annotated[list[str] | None, Option(metavar="NAME", help="A class that is no attack. Repeat for more.")]
Drop = Annotated[list[str] | None, Option(metavar="COL", help="A column to leave out. Repeat for more.")]
Keep = Annotated[list[str] | None, Option(metavar="COL", help="A column to use although it looks leaky or like text.")]
Time = Annotated[str | None, Option(metavar="COL", help="A table's time column. Its last rows are then the test rows.")]
Entity = Annotated[str | None, Option(metavar="COL", help="A table's host or device column, for the sequence models.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="S", help="The same seed gives the same result.")]
OptionalSeed = Annotated[int | None, Option(metavar="S", help="The same seed gives the same model.")]
Recipe = Annotated[str | None, Option(metavar="NAME", help="The members to train.")]
Strategy = Annotated[str | None, Option(metavar="NAME", help="balanced, fedavg or fedprox.")]
SettingsFile = Annotated[Path | None, Option(metavar="FILE", help="Further settings, as TOML.")]


def chosen_settings(file: Path | None, **flags: object) -> "Settings":
    """Flags win over the file."""
    from fedids_protocol.settings import Settings, read_toml, validated

    given = {name: value for name, value in flags.items() if value is not None}
    return validated(Settings, (read_toml(Settings, file).model_dump() if file else {}) | given)

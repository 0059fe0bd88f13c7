"""Options that several commands share."""

from typing import Annotated

from typer import Option

Label = Annotated[str | None, Option(metavar="COL", help="The column that holds each row's class.")]
Benign = Annotated[list[str] | None, Option(metavar="NAME", help="A class that is no attack. Repeat for more.")]
Drop = Annotated[list[str] | None, Option(metavar="COL", help="A column to leave out. Repeat for more.")]
Keep = Annotated[list[str] | None, Option(metavar="COL", help="A column to use although it looks leaky or like text.")]
Time = Annotated[str | None, Option(metavar="COL", help="A table's time column. Its last rows are then the test rows.")]
Entity = Annotated[str | None, Option(metavar="COL", help="A table's host or device column, for the sequence models.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="S", help="The same seed gives the same result.")]

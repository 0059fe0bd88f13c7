"""Short lists that people keep in a spreadsheet."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from fedids.errors import InputError, listed
from fedids.readers.table_files import read_table


def read_list(path: Path, spellings: Mapping[str, str], *, only: bool = False) -> dict[str, pa.ChunkedArray]:
    """The columns that are there, by what they are. `spellings` gives each one's names, separated by commas.

    Cells stay as they were typed, and only empty ones are null.
    With `only`, any other column is refused, where a misspelt one would change what a row means.
    """
    table = read_table(path, is_typed=True)
    meanings = {name.strip(): meaning for meaning, names in spellings.items() for name in names.split(",")}
    found: dict[str, pa.ChunkedArray] = {}
    for name in table.column_names:
        meaning = meanings.get(name.replace("_", " "))
        if meaning in found and meaning != "note":
            raise InputError(f"more than one of its columns could be {meaning!r}")
        if meaning:
            found[meaning] = table[name]
        elif only and table[name].null_count < len(table):
            raise InputError(f"its columns may be {', '.join(spellings)}, and not {listed([name])}")
    return found

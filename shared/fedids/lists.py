"""Short lists that people keep in a spreadsheet."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from fedids.errors import InputError, listed
from fedids.readers import read_table


def read_list(path: Path, spellings: Mapping[str, str], *, only: bool = False) -> dict[str, pa.ChunkedArray]:
    """The columns that are there, by what they are. `spellings` gives each one's names, separated by commas.

    With `only`, any other column is refused, where a misspelt one would change what a row means.
    """
    table = read_table(path)
    meanings = {name.strip(): meaning for meaning, names in spellings.items() for name in names.split(",")}
    found = {meanings.get(name.replace("_", " ")): name for name in table.column_names}
    others = [name for name in table.column_names if name not in [found.get(meaning) for meaning in spellings]]
    if only and (filled := [name for name in others if table[name].null_count < len(table)]):
        raise InputError(f"its columns may be {', '.join(spellings)}, and not {listed(filled)}")
    return {meaning: table[name] for meaning, name in found.items() if meaning}

"""Reading the short lists that people keep in a spreadsheet, such as an allowlist."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from fedids.errors import InputError, listed
from fedids.readers.formats.base import Origin
from fedids.readers.table_files import read_table

_NOTE = "note"  # The one meaning that several columns may have, since it changes nothing.


def read_list(path: Path, spellings: Mapping[str, str], *, only: bool = False) -> dict[str, pa.ChunkedArray]:
    """Read a list whose columns may go by several names. Cells stay as they were typed, and only empty ones are null.

    Args:
        path: The file.
        spellings: For each meaning that a column may have, its possible names, separated by commas.
        only: Refuse any other column that has a value, because a misspelt name would change what a row means.

    Returns:
        The columns that are there, by their meaning.

    Raises:
        InputError: The file cannot be read, two columns have one meaning, or `only` refuses a column.
    """
    table = read_table(path, origin=Origin.TYPED)
    meaning_of_name = {name.strip(): meaning for meaning, names in spellings.items() for name in names.split(",")}
    columns: dict[str, pa.ChunkedArray] = {}
    for name in table.column_names:
        meaning = meaning_of_name.get(name.replace("_", " "))
        if meaning is None:
            if only and table[name].null_count < len(table):
                raise InputError(f"its columns may be {', '.join(spellings)}, and not {listed([name])}")
        elif meaning in columns and meaning != _NOTE:
            raise InputError(f"more than one of its columns could be {meaning!r}")
        else:
            columns[meaning] = table[name]
    return columns

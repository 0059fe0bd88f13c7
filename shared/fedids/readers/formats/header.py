"""Normalising a table's column names, and finding the column that a user named."""

from collections import Counter

import pyarrow as pa

from fedids.errors import InputError, listed
from fedids.limits import MAX_COLUMNS
from fedids.parsing.cells import normalise_text

MAX_LISTED_COLUMNS = 50  # In a message that helps a user to choose one.


def column_names(written: list[str]) -> list[str]:
    """A header's names in the form of `normalise_text`. A column without one is called as pandas calls it.

    Raises:
        InputError: There are too many columns, or two have the same name.
    """
    if len(written) > MAX_COLUMNS:
        raise InputError(f"it has {len(written):,} columns, and the limit is {MAX_COLUMNS:,}")
    names = [normalise_text(name) or f"unnamed: {position}" for position, name in enumerate(written)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"more than one column is called {listed(repeated)}")
    return names


def find_column(name: str, option: str, *tables: pa.Table) -> str:
    """The normalised name of the column that a user gave to an option, such as `--label`.

    Raises:
        InputError: None of the tables has that column.
    """
    columns = dict.fromkeys(column for table in tables for column in table.column_names)
    if normalise_text(name) not in columns:
        choices = listed(columns, MAX_LISTED_COLUMNS)
        raise InputError(f"it has no column {name!r} for {option}; its columns are {choices}")
    return normalise_text(name)


def normalise_columns(table: pa.Table) -> pa.Table:
    """A typed table with normalised names, and without the lists and structures that no feature can be made of."""
    table = table.rename_columns(column_names(table.column_names))
    return table.select([field.name for field in table.schema if not pa.types.is_nested(field.type)])

"""Column names."""

from collections import Counter

import pyarrow as pa

from fedids.errors import InputError, listed
from fedids.limits import MAX_COLUMNS
from fedids.parsing.cells import normalise_text


def column_names(written: list[str]) -> list[str]:
    """Plain, distinct names. A column without one is called as pandas calls it."""
    if len(written) > MAX_COLUMNS:
        raise InputError(f"it has {len(written):,} columns, and the limit is {MAX_COLUMNS:,}")
    names = [normalise_text(name) or f"unnamed: {position}" for position, name in enumerate(written)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"more than one column is called {listed(repeated)}")
    return names


def find_column(name: str, option: str, *tables: pa.Table) -> str:
    """The column that a user named."""
    there = [column for table in tables for column in table.column_names]
    if normalise_text(name) not in there:
        raise InputError(f"it has no column {name!r} for {option}; its columns are {listed(dict.fromkeys(there), 50)}")
    return normalise_text(name)


def normalise_columns(table: pa.Table) -> pa.Table:
    """A typed table with plain names, and without the lists and structures that no feature can be made of."""
    table = table.rename_columns(column_names(table.column_names))
    return table.select([field.name for field in table.schema if not pa.types.is_nested(field.type)])

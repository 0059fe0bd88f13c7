"""Versioned SQLite files."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fedids.errors import InputError

_PATIENCE_S = 30

# The statements that take a database from one format version to the next. Released ones never change.
Migration = Sequence[str]


def open_database(path: Path | None, migrations: Sequence[Migration]) -> sqlite3.Connection:
    """Open a database, and bring it to the format version `len(migrations)`.

    The first migration makes the tables of version 1. A file from a newer release is refused before anything is
    written. Without a path, the database ends with the process.
    """
    if path and not path.exists():
        path.touch(mode=0o640)
    database = sqlite3.connect(path or "", timeout=_PATIENCE_S, isolation_level=None, check_same_thread=False)
    try:
        _migrate(database, migrations)
    except (InputError, sqlite3.DatabaseError) as error:
        database.close()
        raise InputError(f"{path}: {error}") from None
    database.row_factory = sqlite3.Row
    return database


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    with database:
        database.execute("BEGIN IMMEDIATE")
        yield


def _migrate(database: sqlite3.Connection, migrations: Sequence[Migration]) -> None:
    """All steps share one transaction, so a failure leaves the file as it was."""
    version = _version(database)
    if version > len(migrations):
        raise InputError(f"it has format version {version}, and needs a newer release of fedids")
    if version == len(migrations):
        return
    if not version:
        database.execute("PRAGMA journal_mode = WAL")
    with transaction(database):
        # Another process may have migrated it while this one waited for the lock.
        for number in range(_version(database), len(migrations)):
            for statement in migrations[number]:
                database.execute(statement)
            database.execute(f"PRAGMA user_version = {number + 1}")


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])

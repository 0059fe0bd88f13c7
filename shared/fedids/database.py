"""Versioned SQLite files."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedids.errors import InputError

FORMAT_VERSION = 1
_PATIENCE_S = 30


def open_database(path: Path | None, tables: str) -> sqlite3.Connection:
    """One from a newer release is refused before anything is written. Without a path, it ends with the process."""
    if path and not path.exists():
        path.touch(mode=0o640)
    database = sqlite3.connect(path or "", timeout=_PATIENCE_S, isolation_level=None, check_same_thread=False)
    try:
        if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise InputError(f"{path}: it has format version {version}, and needs a newer release of fedids")
        if not version:
            database.execute("PRAGMA journal_mode = WAL")
            database.executescript(f"BEGIN IMMEDIATE; {tables}; PRAGMA user_version = {FORMAT_VERSION}; COMMIT")
    except (InputError, sqlite3.DatabaseError) as error:
        database.close()
        raise error if isinstance(error, InputError) else InputError(f"{path}: {error}") from None
    database.row_factory = sqlite3.Row
    return database


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    with database:
        database.execute("BEGIN IMMEDIATE")
        yield

"""Versioned SQLite files."""

import shutil
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from fedids.errors import InputError, error_context

_PATIENCE_S = 30
_MIN_FREE_BYTES = 1 << 20

# The statements that take a database from one format version to the next. Released ones never change.
Migration = Sequence[str]
_Result = TypeVar("_Result")


class StorageError(OSError):
    """A database cannot be read or written, as when its disk is full. The message names the file."""


class _Connection(sqlite3.Connection):
    """Reports a full disk, a missing right or a damaged file as StorageError, which commands print as one line."""

    path: Path | None = None

    @property
    def name(self) -> str:
        return str(self.path or "the temporary database")

    def execute(self, statement: str, values: Any = (), /) -> sqlite3.Cursor:
        return self.attempt(self.cursor(_Cursor).execute, statement, values)

    def executemany(self, statement: str, rows: Any, /) -> sqlite3.Cursor:
        return self.attempt(self.cursor(_Cursor).executemany, statement, rows)

    def attempt(self, action: Callable[..., _Result], *arguments: Any) -> _Result:
        try:
            return action(*arguments)
        except sqlite3.DatabaseError as error:
            if type(error) not in (sqlite3.OperationalError, sqlite3.DatabaseError):  # A fault of the statement.
                raise
            raise StorageError(f"{self.name}: {self._cause(error)}") from error

    def _cause(self, error: sqlite3.DatabaseError) -> str:
        """SQLite calls a full disk an I/O error where it has no room for its index of the write-ahead log."""
        if self.path and "I/O" in str(error) and shutil.disk_usage(self.path.parent).free < _MIN_FREE_BYTES:
            return "the disk is full"
        return str(error)


class _Cursor(sqlite3.Cursor):
    """SQLite reads a query's rows as they are fetched, so it may meet damage only then."""

    connection: _Connection

    def __next__(self) -> Any:
        return self.connection.attempt(super().__next__)

    def fetchone(self) -> Any:
        return self.connection.attempt(super().fetchone)

    def fetchall(self) -> list[Any]:
        return self.connection.attempt(super().fetchall)


def open_database(path: Path | None, migrations: Sequence[Migration]) -> sqlite3.Connection:
    """Open a database, and bring it to the format version `len(migrations)`.

    The first migration makes the tables of version 1. A file from a newer release is refused before anything is
    written. Without a path, the database ends with the process.
    """
    if path and not path.exists():
        with error_context(path):
            path.touch(mode=0o640)
    with _refused_on_error():
        database = _connect(path)
        _migrate(database, migrations)
    return database


def read_database(path: Path, migrations: Sequence[Migration]) -> sqlite3.Connection:
    """Open a database without writing to it or to its folder. An older format is read through a migrated copy."""
    # SQLite would try to create a write-ahead log and its index. Without one, the file itself holds everything.
    has_log = False
    with suppress(FileNotFoundError):
        has_log = Path(f"{path.resolve()}-wal").stat().st_size > 0
    with _refused_on_error():
        database = _connect(path, "mode=ro" if has_log else "immutable=1")
        if _checked_version(database, migrations) == len(migrations):
            return database
        copy = _connect(None)
        with closing(database):
            database.attempt(database.backup, copy)
        _migrate(copy, migrations)
    return copy


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    database.execute("BEGIN IMMEDIATE")
    try:
        yield
        database.execute("COMMIT")
    finally:
        database.rollback()  # It does nothing after a commit.


@contextmanager
def _refused_on_error() -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        raise InputError(str(error)) from None


def _connect(path: Path | None, options: str = "") -> _Connection:
    address = f"{path.resolve().as_uri()}?{options}" if path else ""
    try:
        database = sqlite3.connect(
            address, _PATIENCE_S, isolation_level=None, check_same_thread=False, factory=_Connection, uri=True
        )
    except sqlite3.OperationalError as error:
        raise StorageError(f"{path}: {error}; may this user read it?") from error
    database.path = path
    database.row_factory = sqlite3.Row
    return database


def _migrate(database: _Connection, migrations: Sequence[Migration]) -> None:
    """All steps share one transaction, so a failure leaves the file as it was."""
    version = _checked_version(database, migrations)
    if version == len(migrations):
        return
    if not version:
        database.execute("PRAGMA journal_mode = WAL")
    with transaction(database):
        # Another process may have migrated it while this one waited for the lock.
        for number in range(_checked_version(database, migrations), len(migrations)):
            for statement in migrations[number]:
                database.execute(statement)
            database.execute(f"PRAGMA user_version = {number + 1}")


def _checked_version(database: _Connection, migrations: Sequence[Migration]) -> int:
    version = int(database.execute("PRAGMA user_version").fetchone()[0])
    if version > len(migrations):
        database.close()
        raise InputError(f"{database.name}: it has format version {version}, and needs a newer release of fedids")
    return version

"""SQLite databases with a format version, migrations, and errors that name their file."""

import shutil
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from fedids.errors import FedidsError, InputError, error_context

_BUSY_TIMEOUT_S = 30
_MIN_FREE_BYTES = 1 << 20
_FILE_MODE = 0o640
_PRIMARY_CODE_MASK = 0xFF  # The rest of an extended result code says which operation failed.

# The statements that take a database from one format version to the next. Released ones never change.
Migration = Sequence[str]
_Result = TypeVar("_Result")


class StorageError(FedidsError, OSError):
    """A database cannot be read or written, as when its disk is full. The message names the file."""


class _Connection(sqlite3.Connection):
    """Reports a full disk, a missing right or a damaged file as StorageError, which commands print as one line."""

    path: Path | None = None

    @property
    def name(self) -> str:
        return str(self.path or "the temporary database")

    def execute(self, statement: str, values: Any = (), /) -> sqlite3.Cursor:
        return self.with_storage_errors(self.cursor(_Cursor).execute, statement, values)

    def executemany(self, statement: str, rows: Any, /) -> sqlite3.Cursor:
        return self.with_storage_errors(self.cursor(_Cursor).executemany, statement, rows)

    def with_storage_errors(self, action: Callable[..., _Result], *arguments: Any) -> _Result:
        """Call one of sqlite3's methods, and translate the errors that are the storage's fault."""
        try:
            return action(*arguments)
        except sqlite3.DatabaseError as error:
            # The other subclasses, such as IntegrityError, are faults of the statement.
            if type(error) not in (sqlite3.OperationalError, sqlite3.DatabaseError):
                raise
            raise StorageError(f"{self.name}: {self._cause(error)}") from error

    def _cause(self, error: sqlite3.DatabaseError) -> str:
        """SQLite calls a full disk an I/O error where it has no room for its index of the write-ahead log."""
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)  # Errors of Python's own module have none.
        is_io_error = code & _PRIMARY_CODE_MASK == sqlite3.SQLITE_IOERR
        if self.path and is_io_error and shutil.disk_usage(self.path.parent).free < _MIN_FREE_BYTES:
            return "the disk is full"
        return str(error)


class _Cursor(sqlite3.Cursor):
    """SQLite reads a query's rows as they are fetched, so it may meet damage only then."""

    connection: _Connection

    def __next__(self) -> Any:
        return self.connection.with_storage_errors(super().__next__)

    def fetchone(self) -> Any:
        return self.connection.with_storage_errors(super().fetchone)

    def fetchall(self) -> list[Any]:
        return self.connection.with_storage_errors(super().fetchall)


def open_database(path: Path | None, migrations: Sequence[Migration]) -> sqlite3.Connection:
    """Open a database, and bring it to the format version `len(migrations)`.

    Args:
        path: The file, which is created if need be. With None, the database ends with the process.
        migrations: One for each format version. The first makes the tables of version 1.

    Returns:
        A connection in autocommit mode, whose rows are `sqlite3.Row`. Any thread may use it.

    Raises:
        InputError: The file cannot be opened, or comes from a newer release. Nothing has then been written.
    """
    if path and not path.exists():
        with error_context(path):
            path.touch(mode=_FILE_MODE)
    with _as_input_error():
        database = _connect(path)
        _migrate(database, migrations)
    return database


def read_database(path: Path, migrations: Sequence[Migration]) -> sqlite3.Connection:
    """Open a database without writing to it or to its folder. An older format is read through a migrated copy."""
    # Even a read-only connection would try to create a write-ahead log and its index. An immutable one does not,
    # and misses nothing as long as there is no such log.
    options = "mode=ro" if _has_write_ahead_log(path) else "immutable=1"
    with _as_input_error():
        database = _connect(path, options)
        if _checked_version(database, migrations) == len(migrations):
            return database
        copy = _connect(None)
        with closing(database):
            database.with_storage_errors(database.backup, copy)
        _migrate(copy, migrations)
    return copy


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    """Take the write lock, and commit when the block ends. Any error rolls the block's changes back."""
    database.execute("BEGIN IMMEDIATE")
    try:
        yield
        database.execute("COMMIT")
    finally:
        database.rollback()  # It does nothing after a commit.


def _has_write_ahead_log(path: Path) -> bool:
    try:
        return Path(f"{path.resolve()}-wal").stat().st_size > 0
    except FileNotFoundError:
        return False


@contextmanager
def _as_input_error() -> Iterator[None]:
    """A database that cannot even be opened is a fault of the user's input."""
    try:
        yield
    except StorageError as error:
        raise InputError(str(error)) from None


def _connect(path: Path | None, options: str = "") -> _Connection:
    uri = f"{path.resolve().as_uri()}?{options}" if path else ""
    try:
        database = sqlite3.connect(
            uri, _BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False, factory=_Connection, uri=True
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
    if version == 0:  # A new file.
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

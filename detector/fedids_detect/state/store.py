"""detector.sqlite: everything that a detector must not lose. docs/detecting.md describes it."""

import json
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

from fedids.errors import InputError
from fedids.readers.formats.base import Rejected
from fedids.storage.sqlite import open_database, read_database, transaction
from fedids_detect.state.schema import MIGRATIONS

NAME = "detector.sqlite"
KEPT_REJECTED = 1_000
_LINE_LETTERS = 1_000


class Store:
    def __init__(self, folder: Path | None, *, read_only: bool = False) -> None:
        """Without a folder, it ends with the process."""
        self.is_persistent = folder is not None
        if folder and read_only:
            self.database = read_database(folder / NAME, MIGRATIONS)
        else:
            self.database = open_database(folder and folder / NAME, MIGRATIONS)
        self.execute, self.execute_each = self.database.execute, self.database.executemany

    @classmethod
    def existing(cls, folder: Path, *, read_only: bool = False) -> Self:
        if not (folder / NAME).exists():
            raise InputError(f"{folder}: it is not a detector's state folder")
        return cls(folder, read_only=read_only)

    def close(self) -> None:
        self.database.close()

    def transaction(self) -> AbstractContextManager[None]:
        return transaction(self.database)

    def fact(self, name: str, default: Any = None) -> Any:
        row = self.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return json.loads(row[0]) if row else default

    def set_fact(self, name: str, value: Any) -> None:
        self.execute("REPLACE INTO facts VALUES (?, ?)", [name, json.dumps(value)])

    def set_aside(self, rejected: Iterable[Rejected]) -> None:
        rows = [(time.time(), line.reason[:_LINE_LETTERS], line.line[:_LINE_LETTERS]) for line in rejected]
        self.execute_each("INSERT INTO rejected VALUES (NULL, ?, ?, ?)", rows[-KEPT_REJECTED:])

"""detector.sqlite: everything that a detector must not lose. docs/detecting.md describes it."""

import json
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

from fedids.database import open_database, read_database, transaction
from fedids.errors import InputError
from fedids.readers.lines import Rejected
from fedids.times import DAY_S
from fedids_detect.schema import MIGRATIONS

NAME = "detector.sqlite"
_KEPT_ROWS = {"rejected": 1_000, "positions": 50_000, "delivered": 20_000}
_LINE_LETTERS = 1_000
# What may go to keep within the limits, first things first. Analysts' work and unsent alerts never do.
_DISPOSABLE = {"records": "NOT is_marked", "alerts": "is_queued AND verdict IS NULL"}


class Store:
    def __init__(self, folder: Path | None, *, read_only: bool = False) -> None:
        """Without a folder, it ends with the process."""
        self.is_lasting = folder is not None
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

    def transaction(self) -> AbstractContextManager[None]:
        return transaction(self.database)

    def fact(self, name: str, default: Any = None) -> Any:
        row = self.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return json.loads(row[0]) if row else default

    def set_fact(self, name: str, value: Any) -> None:
        self.execute("REPLACE INTO facts VALUES (?, ?)", [name, json.dumps(value)])

    def set_aside(self, rejected: Iterable[Rejected]) -> None:
        rows = [(time.time(), line.reason[:_LINE_LETTERS], line.line[:_LINE_LETTERS]) for line in rejected]
        self.execute_each("INSERT INTO rejected VALUES (NULL, ?, ?, ?)", rows[-_KEPT_ROWS["rejected"] :])

    def prune(self, keep_days: float, keep_mb: float) -> None:
        for table, rows in _KEPT_ROWS.items():
            self.execute(f"DELETE FROM {table} WHERE id <= (SELECT max(id) FROM {table}) - ?", [rows])
        for table, condition in (_DISPOSABLE | {"rejected": "1"}).items():
            # Rows are in order of age, so this reads only those that go.
            young = f"SELECT id FROM {table} WHERE stored_s >= ? ORDER BY id LIMIT 1"
            self.execute(
                f"DELETE FROM {table} WHERE id < coalesce(({young}), 1e18) AND {condition}",
                [time.time() - keep_days * DAY_S],
            )
        for table, condition in _DISPOSABLE.items():
            oldest = f"DELETE FROM {table} WHERE id IN (SELECT id FROM {table} WHERE {condition} ORDER BY id LIMIT 20)"
            most_bytes = keep_mb * 1e6 + self._working_bytes()
            while self._used_bytes() > most_bytes and self.execute(oldest).rowcount:
                pass

    def _used_bytes(self) -> int:
        pages, free, size = (
            self.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
        )
        return int((pages - free) * size)

    def _working_bytes(self) -> float:
        """What the detector needs to go on. Dropping alerts cannot shrink it, so it is outside the limit."""
        queries = (
            "SELECT total(length(hosts) + length(records)) FROM history",
            "SELECT total(length(key) + length(content)) FROM grouping",
        )
        return float(sum(self.execute(query).fetchone()[0] for query in queries))

"""Which mask streams a site has used. It is on disk before a reply leaves, so that a crash cannot lead to a reuse."""

import json
import sqlite3
from pathlib import Path

from fedids.errors import InputError
from fedids_protocol.messages import Request

_FORMAT_VERSION = 1


class Ledger:
    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path, isolation_level=None)
        if self._database.execute("PRAGMA user_version").fetchone()[0] > _FORMAT_VERSION:
            raise InputError(f"{path}: it needs a newer release of fedids")
        self._database.executescript(
            "CREATE TABLE IF NOT EXISTS streams (run, attempt, trip, cohort, PRIMARY KEY (run, attempt, trip));"
            f"PRAGMA user_version = {_FORMAT_VERSION}"
        )

    def claim(self, request: Request) -> bool:
        """Whether the request's stream was unused until now."""
        row = (request.run, request.attempt, request.trip, json.dumps(request.cohort))
        return self._database.execute("INSERT OR IGNORE INTO streams VALUES (?, ?, ?, ?)", row).rowcount == 1

    def trips(self, run: str) -> int:
        return int(self._database.execute("SELECT count(*) FROM streams WHERE run = ?", [run]).fetchone()[0])

    def knew_another_cohort(self, request: Request) -> bool:
        query = "SELECT 1 FROM streams WHERE run = ? AND cohort != ?"
        return self._database.execute(query, [request.run, json.dumps(request.cohort)]).fetchone() is not None

"""Which mask streams a site has used. It is on disk before a reply leaves, so that a crash cannot lead to a reuse."""

import json
from pathlib import Path

from fedids.storage.sqlite import open_database
from fedids_protocol.messages import RoundRequest

_VERSION_1 = ("CREATE TABLE streams (run, attempt, trip, cohort, PRIMARY KEY (run, attempt, trip))",)
MIGRATIONS = (_VERSION_1,)


class MaskNonceLog:
    def __init__(self, path: Path) -> None:
        self._database = open_database(path, MIGRATIONS)

    def claim(self, request: RoundRequest) -> bool:
        """Whether the request's stream was unused until now."""
        row = (request.run, request.attempt, request.round, json.dumps(request.cohort))
        return self._database.execute("INSERT OR IGNORE INTO streams VALUES (?, ?, ?, ?)", row).rowcount == 1

    def rounds(self, run: str) -> int:
        return int(self._database.execute("SELECT count(*) FROM streams WHERE run = ?", [run]).fetchone()[0])

    def knew_another_cohort(self, request: RoundRequest) -> bool:
        query = "SELECT 1 FROM streams WHERE run = ? AND cohort != ?"
        return self._database.execute(query, [request.run, json.dumps(request.cohort)]).fetchone() is not None

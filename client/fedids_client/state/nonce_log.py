"""masks.sqlite: the nonces of the masks that a site has used.

Two replies under the same masks would give away the difference of their answers. A nonce is on disk before its reply
leaves, so that not even a crash leads to a reuse.
"""

import json
from pathlib import Path

from fedids.storage.sqlite import open_database
from fedids_protocol.messages import RoundRequest

_VERSION_1 = ("CREATE TABLE streams (run, attempt, trip, cohort, PRIMARY KEY (run, attempt, trip))",)
MIGRATIONS = (_VERSION_1,)


class MaskNonceLog:
    """One row for each round that the site has answered. The nonce is the round's run, attempt and number."""

    def __init__(self, path: Path) -> None:
        self._database = open_database(path, MIGRATIONS)

    def claim(self, request: RoundRequest) -> bool:
        """Record the request's nonce, and return whether it was unused until now."""
        row = (request.run, request.attempt, request.round, json.dumps(request.cohort))
        inserted = self._database.execute("INSERT OR IGNORE INTO streams VALUES (?, ?, ?, ?)", row)
        return inserted.rowcount == 1

    def count_rounds(self, run: str) -> int:
        """How many rounds of this training the site has answered."""
        (count,) = self._database.execute("SELECT count(*) FROM streams WHERE run = ?", [run]).fetchone()
        return int(count)

    def has_cohort_changed(self, request: RoundRequest) -> bool:
        """Whether the site has answered a round of the request's training in another cohort."""
        statement = "SELECT 1 FROM streams WHERE run = ? AND cohort != ?"
        return self._database.execute(statement, [request.run, json.dumps(request.cohort)]).fetchone() is not None

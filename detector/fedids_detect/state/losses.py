"""Records that will never be scored, by cause. They fail `fedids status --check` for a day, or until acknowledged."""

import logging
import time
from typing import Any

from fedids.parsing.times import DAY_S
from fedids_detect.state.store import Store

_ADD = """
    INSERT INTO losses VALUES (:cause, :count, :now_s, :now_s)
    ON CONFLICT (cause) DO UPDATE SET count = count + :count, last_s = :now_s
"""

log = logging.getLogger("fedids")


class Losses:
    """Stored in the same transaction as the place in the input, so that each is counted once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.unsaved: list[tuple[str, int | None]] = []

    def add(self, cause: str, count: int | None, *, quietly: bool = False) -> None:
        """`count` is None where nobody can know it."""
        self.unsaved.append((cause, count))
        if not quietly:
            log.warning("Input was lost: %s.", _words(cause, count))

    def save(self) -> None:
        now_s = time.time()
        self._store.execute_each(_ADD, [{"cause": c, "count": count, "now_s": now_s} for c, count in self.unsaved])

    def confirm(self) -> None:
        self.unsaved = []


def listed(store: Store) -> list[dict[str, Any]]:
    return [dict(row) for row in store.execute("SELECT * FROM losses ORDER BY last_s")]


def problems(store: Store) -> list[str]:
    recent = [loss for loss in listed(store) if abs(time.time() - loss["last_s"]) < DAY_S]
    return [_words(loss["cause"], loss["count"]) for loss in recent]


def acknowledge(store: Store) -> None:
    store.execute("DELETE FROM losses")


def _words(cause: str, count: int | None) -> str:
    return cause if count is None else f"{cause}: {count:,}"

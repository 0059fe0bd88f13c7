"""Input that will never be scored, counted by cause.

A loss fails `fedids status --check` for a day, or until it is acknowledged.
"""

import logging
import time
from typing import NamedTuple, TypedDict

from fedids.parsing.times import DAY_S
from fedids_detect.state.store import Store

_ADD = """
    INSERT INTO losses VALUES (:cause, :count, :now_s, :now_s)
    ON CONFLICT (cause) DO UPDATE SET count = count + :count, last_s = :now_s
"""

log = logging.getLogger("fedids")


class StoredLoss(TypedDict):
    """All the losses with one cause, as `fedids status` shows them. Times are Unix times."""

    cause: str
    count: int | None
    first_s: float
    last_s: float


class _Loss(NamedTuple):
    cause: str
    amount: int | None


class Losses:
    """Buffers new losses. They are committed together with the input position, so that each is counted once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unsaved: list[_Loss] = []

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    @property
    def unsaved_count(self) -> int:
        """How many messages or lines are known to have been lost since the last commit."""
        return sum(loss.amount or 0 for loss in self._unsaved)

    def add(self, cause: str, count: int | None, *, quietly: bool = False) -> None:
        """Record a loss.

        Args:
            cause: What was lost, in words for the user.
            count: How many messages or lines, or None where that cannot be known.
            quietly: Whether to leave out the warning in the log.
        """
        self._unsaved.append(_Loss(cause, count))
        if not quietly:
            log.warning("Input was lost: %s.", _describe(cause, count))

    def save(self) -> None:
        """Add the new losses to the stored totals."""
        now_s = time.time()
        rows = [{"cause": loss.cause, "count": loss.amount, "now_s": now_s} for loss in self._unsaved]
        self._store.execute_each(_ADD, rows)

    def confirm(self) -> None:
        """Forget the losses that are now committed."""
        self._unsaved = []


def stored_losses(store: Store) -> list[StoredLoss]:
    """Every loss that has not been acknowledged, the latest last."""
    return [
        StoredLoss(cause=row["cause"], count=row["count"], first_s=row["first_s"], last_s=row["last_s"])
        for row in store.execute("SELECT * FROM losses ORDER BY last_s")
    ]


def recent_problems(store: Store) -> list[str]:
    """A description of each loss of the last day."""
    recent = [loss for loss in stored_losses(store) if abs(time.time() - loss["last_s"]) < DAY_S]
    return [_describe(loss["cause"], loss["count"]) for loss in recent]


def acknowledge(store: Store) -> None:
    """Clear the list of losses, once the user has seen it."""
    store.execute("DELETE FROM losses")


def _describe(cause: str, count: int | None) -> str:
    return cause if count is None else f"{cause}: {count:,}"

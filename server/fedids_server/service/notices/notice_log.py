"""The notices that the coordinator has raised, and whether the webhook has taken each."""

import json
import sqlite3
import time
from typing import Annotated, TypedDict

from pydantic import Field

from fedids.parsing.times import DAY_S
from fedids.types import Strict


class Notice(Strict):
    """Alerts of one class are rising at several sites. Times are in seconds of Unix time.

    Attributes:
        is_posted: Whether the webhook has taken it.
        failure: Why the webhook last failed to.
        given_up_s: When the coordinator stopped trying.
    """

    id: int
    time_s: float
    class_name: Annotated[str, Field(alias="class")]
    sites: list[str]
    is_posted: bool
    failure: str | None
    given_up_s: float | None

    @property
    def text(self) -> str:
        return f"Alerts of class {self.class_name} are rising at {', '.join(self.sites)}."


class WebhookOutcomes(TypedDict):
    """How many notices the webhook has taken, is still to get after a failure, and will never get."""

    posted: int
    waiting: int
    lost: int
    failure: str | None  # The latest, while it lasts and for a day after a notice was lost.


class NoticeLog:
    """The table `notices` of digests.sqlite."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, class_name: str, sites: list[str]) -> None:
        """Raise a notice now."""
        row = (time.time(), class_name, json.dumps(sites))
        self._database.execute("INSERT INTO notices (time_s, class, sites) VALUES (?, ?, ?)", row)

    def classes_since(self, time_s: float) -> set[str]:
        """The classes of the notices after this time."""
        return {row["class"] for row in self._database.execute("SELECT class FROM notices WHERE time_s > ?", [time_s])}

    def latest(self, count: int) -> list[Notice]:
        """At most so many, the latest first."""
        rows = self._database.execute("SELECT * FROM notices ORDER BY id DESC LIMIT ?", [count])
        return [_notice(row) for row in rows]

    def unposted(self) -> list[Notice]:
        """Those that the webhook is still to get, the oldest first. It gets none from long before it was set up."""
        statement = """
            SELECT * FROM notices
            WHERE NOT is_posted AND given_up_s IS NULL AND (failure IS NOT NULL OR time_s > ?) ORDER BY id
        """
        return [_notice(row) for row in self._database.execute(statement, [time.time() - DAY_S])]

    def mark_posted(self, notice: Notice) -> None:
        """Record that the webhook has taken it."""
        self._database.execute("UPDATE notices SET is_posted = 1, failure = NULL WHERE id = ?", [notice.id])

    def mark_failed(self, notice: Notice, failure: str, *, is_given_up: bool) -> None:
        """Record why the webhook has not taken it, and whether it will be tried again."""
        row = (failure, time.time() if is_given_up else None, notice.id)
        self._database.execute("UPDATE notices SET failure = ?, given_up_s = ? WHERE id = ?", row)

    def webhook_outcomes(self) -> WebhookOutcomes:
        """Over all notices so far."""
        statement = """
            SELECT
                count(*) FILTER (WHERE is_posted) AS posted,
                count(failure) - count(given_up_s) AS waiting,
                count(given_up_s) AS lost,
                (SELECT failure FROM notices WHERE failure IS NOT NULL AND coalesce(given_up_s, time_s) > ?
                    ORDER BY id DESC) AS failure
            FROM notices
        """
        row = self._database.execute(statement, [time.time() - DAY_S]).fetchone()
        return WebhookOutcomes(posted=row["posted"], waiting=row["waiting"], lost=row["lost"], failure=row["failure"])


def _notice(row: sqlite3.Row) -> Notice:
    return Notice.model_validate(dict(row) | {"sites": json.loads(row["sites"])})

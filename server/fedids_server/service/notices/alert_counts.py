"""digests.sqlite: what each site last said of itself, its counts of alerts, and notices of classes that rise."""

import json
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from fedids.parsing.times import DAY_S
from fedids.storage.sqlite import open_database, read_database, transaction
from fedids_protocol.messages import SiteStatus, StatusRequest
from fedids_server.service.notices.rising import EARLIER_MINUTES, RECENT_MINUTES, SiteHistory, rising_classes

NAME = "digests.sqlite"
_VERSION_1 = (
    "CREATE TABLE sites (name PRIMARY KEY, heard_s, in_use, last_alert, health)",
    "CREATE TABLE counts (minute, site, class, severity, alerts, PRIMARY KEY (minute, site, class, severity))",
    "CREATE TABLE notices (id INTEGER PRIMARY KEY, time_s, class, sites, is_posted DEFAULT 0)",
)
_VERSION_2 = (
    "ALTER TABLE sites ADD COLUMN store",  # The detector's store that last_alert is a number in.
    "ALTER TABLE sites ADD COLUMN overdue_s",  # After this time, what the site last said is out of date.
    "ALTER TABLE sites ADD COLUMN standing DEFAULT '{}'",
    "UPDATE sites SET overdue_s = heard_s",
    "CREATE TABLE watched (minute, site, PRIMARY KEY (minute, site)) WITHOUT ROWID",
    "ALTER TABLE notices ADD COLUMN failure",  # Why the webhook last failed to take it.
    "ALTER TABLE notices ADD COLUMN given_up_s",
)
MIGRATIONS = (_VERSION_1, _VERSION_2)
_KEPT_MINUTES = 90 * 24 * 60
_LOOK_BACK_MINUTES, _LOOK_EVERY_MINUTES = 180, 5
_REPEAT_MINUTES = 60


class AlertCounts:
    def __init__(self, folder: Path, *, read_only: bool = False) -> None:
        self._database = (read_database if read_only else open_database)(folder / NAME, MIGRATIONS)
        self._execute = self._database.execute
        self._looked_at = _minute()

    def close(self) -> None:
        self._database.close()

    def position(self, site: str) -> tuple[int, str | None]:
        """The last of a site's alerts that has been counted, and the store that holds it."""
        row = self._execute("SELECT last_alert, store FROM sites WHERE name = ?", [site]).fetchone()
        return (row["last_alert"], row["store"]) if row else (0, None)

    def enter(self, site: str, call: StatusRequest, site_status: SiteStatus, current_for_s: float) -> None:
        """A site's answer to a call, which is taken to hold for so long."""
        health_report, now_s = site_status.health_report, time.time()
        row = {
            "name": site,
            "heard_s": now_s,
            "in_use": site_status.in_use,
            "last_alert": health_report.last_alert if health_report else call.after_alert,
            "health": health_report and health_report.model_dump_json(exclude={"alerts", "last_alert", "store"}),
            "store": health_report.store if health_report else call.store,
            "overdue_s": now_s + current_for_s,
            "standing": json.dumps(
                site_status.model_dump(exclude={"kind", "health_report"}) | {"asked_about": call.model}
            ),
        }
        with transaction(self._database):
            if health_report and health_report.running and not health_report.stalled:
                self._mark_watched(site)
            self._execute(f"REPLACE INTO sites ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)
            self._database.executemany(
                "INSERT INTO counts VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET alerts = alerts + excluded.alerts",
                [
                    (min(minute, _minute()), site, *rest)
                    for minute, *rest in (health_report.alerts if health_report else ())
                ],
            )
            self._execute("DELETE FROM counts WHERE minute < ?", [_minute() - _KEPT_MINUTES])
            self._execute("DELETE FROM watched WHERE minute < ?", [_minute() - 2 * EARLIER_MINUTES])

    def _mark_watched(self, site: str) -> None:
        """This minute, and those since the site's last answer if its detector ran then too."""
        query = (
            "SELECT heard_s FROM sites WHERE name = ? AND overdue_s > ?"
            " AND json_extract(health, '$.running') AND NOT json_extract(health, '$.stalled')"
        )
        last = self._execute(query, [site, time.time()]).fetchone()
        minutes = range(int(last["heard_s"] // 60) if last else _minute(), _minute() + 1)
        self._database.executemany("REPLACE INTO watched VALUES (?, ?)", [(minute, site) for minute in minutes])

    def raise_notices(self) -> list[dict[str, Any]]:
        """Also for the time since the last look, because no digests come during a training."""
        now, raised = _minute(), 0
        since = max(min(self._looked_at, now), now - _LOOK_BACK_MINUTES)
        histories, self._looked_at = self._histories(since - RECENT_MINUTES - EARLIER_MINUTES), now
        for minute in reversed(range(now, since - 1, -_LOOK_EVERY_MINUTES)):
            lately = self._execute("SELECT class FROM notices WHERE time_s > ?", [60 * (minute - _REPEAT_MINUTES)])
            told = {row["class"] for row in lately}
            for name, sites in rising_classes(histories, minute).items():
                if name not in told:
                    row = (time.time(), name, json.dumps(sites))
                    self._execute("INSERT INTO notices (time_s, class, sites) VALUES (?, ?, ?)", row)
                    raised += 1
        return self.notices(raised)

    def _histories(self, since: int) -> dict[str, SiteHistory]:
        watched: dict[str, set[int]] = defaultdict(set)
        alerts: dict[str, dict[str, dict[int, int]]] = defaultdict(lambda: defaultdict(dict))
        for minute, site in self._execute("SELECT minute, site FROM watched WHERE minute > ?", [since]):
            watched[site].add(minute)
        query = "SELECT minute, site, class, total(alerts) FROM counts WHERE minute > ? GROUP BY 1, 2, 3"
        for minute, site, name, count in self._execute(query, [since]):
            watched[site].add(minute)
            alerts[site][name][minute] = int(count)
        return {site: SiteHistory(watched[site], alerts[site]) for site in watched}

    def notices(self, most: int) -> list[dict[str, Any]]:
        """The latest first."""
        return self._notices("ORDER BY id DESC LIMIT ?", most)

    def unposted(self) -> list[dict[str, Any]]:
        """Those that the webhook is still to get, the oldest first. It gets none from long before it was set up."""
        condition = "WHERE NOT is_posted AND given_up_s IS NULL AND (failure IS NOT NULL OR time_s > ?) ORDER BY id"
        return self._notices(condition, time.time() - DAY_S)

    def _notices(self, condition: str, value: float) -> list[dict[str, Any]]:
        rows = self._execute(f"SELECT * FROM notices {condition}", [value])
        return [dict(row) | {"sites": json.loads(row["sites"]), "is_posted": bool(row["is_posted"])} for row in rows]

    def mark_posted(self, notice: int) -> None:
        self._execute("UPDATE notices SET is_posted = 1, failure = NULL WHERE id = ?", [notice])

    def mark_failed(self, notice: int, failure: str, *, is_given_up: bool) -> None:
        given_up_s = time.time() if is_given_up else None
        self._execute("UPDATE notices SET failure = ?, given_up_s = ? WHERE id = ?", [failure, given_up_s, notice])

    def postings(self) -> dict[str, Any]:
        """How the webhook has fared. A failure is named while it lasts, and for a day after a notice was lost."""
        query = """SELECT count(*) FILTER (WHERE is_posted) AS posted,
            count(failure) - count(given_up_s) AS waiting,
            count(given_up_s) AS lost,
            (SELECT failure FROM notices WHERE failure IS NOT NULL AND coalesce(given_up_s, time_s) > ?
                ORDER BY id DESC) AS failure
            FROM notices"""
        return dict(self._execute(query, [time.time() - DAY_S]).fetchone())

    def sites(self) -> dict[str, dict[str, Any]]:
        return {
            row["name"]: {
                "heard_s": row["heard_s"],
                "model_version": row["in_use"],
                "detector": row["health"] and json.loads(row["health"]),
                "stale": time.time() > row["overdue_s"],
                "standing": json.loads(row["standing"]),
            }
            for row in self._execute("SELECT * FROM sites")
        }

    def by_hour(self) -> list[dict[str, Any]]:
        """Of the last day."""
        query = (
            "SELECT minute / 60 * 3600 AS hour_s, site, class, CAST(total(alerts) AS INTEGER) AS alerts FROM counts"
            " WHERE minute / 60 > ? GROUP BY 1, 2, 3"
        )
        return [dict(row) for row in self._execute(query, [int(time.time() // 3600) - 24])]


def _minute() -> int:
    return int(time.time() // 60)

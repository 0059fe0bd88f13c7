"""digests.sqlite: the sites' counts of alerts, their health, and notices of a class that rises at several."""

import json
import time
from pathlib import Path
from typing import Any

from scipy.special import pdtrc

from fedids.database import open_database, transaction
from fedids_protocol.messages import Standing

NAME = "digests.sqlite"
_VERSION_1 = (
    "CREATE TABLE sites (name PRIMARY KEY, heard_s, in_use, last_alert, health)",
    "CREATE TABLE counts (minute, site, class, severity, alerts, PRIMARY KEY (minute, site, class, severity))",
    "CREATE TABLE notices (id INTEGER PRIMARY KEY, time_s, class, sites, is_posted DEFAULT 0)",
)
MIGRATIONS = (_VERSION_1,)
_RECENT, _BEFORE, _KEPT = 15, 24 * 60, 90 * 24 * 60  # Minutes.
_CHANCE = 0.05
_LEAST_SITES = 2
_REPEAT_S = 3600


class AlertCounts:
    def __init__(self, folder: Path) -> None:
        self._database = open_database(folder / NAME, MIGRATIONS)
        self._execute = self._database.execute

    def last_alert(self, site: str) -> int:
        row = self._execute("SELECT last_alert FROM sites WHERE name = ?", [site]).fetchone()
        return int(row[0]) if row else 0

    def enter(self, site: str, standing: Standing) -> None:
        digest, now = standing.digest, int(time.time() // 60)
        health = digest and digest.model_dump_json(exclude={"alerts", "last_alert"})
        with transaction(self._database):
            row = (site, time.time(), standing.in_use, digest.last_alert if digest else self.last_alert(site), health)
            self._execute("REPLACE INTO sites VALUES (?, ?, ?, ?, ?)", row)
            self._database.executemany(
                "INSERT INTO counts VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET alerts = alerts + excluded.alerts",
                [(min(minute, now), site, *rest) for minute, *rest in (digest.alerts if digest else ())],
            )
            self._execute("DELETE FROM counts WHERE minute < ?", [now - _KEPT])

    def raise_notices(self) -> list[dict[str, Any]]:
        """A class rises at a site where its last quarter of an hour would be unlikely at the last day's rate."""
        now, rising = int(time.time() // 60), dict[str, list[str]]()
        query = (
            "SELECT class, site, total(alerts * (minute > :since)), total(alerts * (minute <= :since)) FROM counts"
            " WHERE minute > :since - :before GROUP BY class, site ORDER BY site"
        )
        for name, site, recent, before in self._execute(query, {"since": now - _RECENT, "before": _BEFORE}).fetchall():
            if recent and pdtrc(recent - 1, (before + 1) * _RECENT / _BEFORE) < _CHANCE:
                rising.setdefault(name, []).append(site)
        told = {notice["class"] for notice in self.notices() if notice["time_s"] > time.time() - _REPEAT_S}
        new = [(name, sites) for name, sites in rising.items() if len(sites) >= _LEAST_SITES and name not in told]
        for name, sites in new:
            self._execute("INSERT INTO notices VALUES (NULL, ?, ?, ?, 0)", [time.time(), name, json.dumps(sites)])
        return self.notices()[: len(new)]

    def notices(self) -> list[dict[str, Any]]:
        """The latest first."""
        rows = self._execute("SELECT * FROM notices ORDER BY id DESC LIMIT 200")
        return [dict(row) | {"sites": json.loads(row["sites"]), "is_posted": bool(row["is_posted"])} for row in rows]

    def mark_posted(self, notice: int) -> None:
        self._execute("UPDATE notices SET is_posted = 1 WHERE id = ?", [notice])

    def sites(self) -> dict[str, dict[str, Any]]:
        return {
            name: {"heard_s": heard_s, "model_version": in_use, "detector": health and json.loads(health)}
            for name, heard_s, in_use, _, health in self._execute("SELECT * FROM sites")
        }

    def by_hour(self) -> list[dict[str, Any]]:
        """Of the last day."""
        query = (
            "SELECT minute / 60 * 3600 AS hour_s, site, class, CAST(total(alerts) AS INTEGER) AS alerts FROM counts"
            " WHERE minute / 60 > ? GROUP BY 1, 2, 3"
        )
        return [dict(row) for row in self._execute(query, [int(time.time() // 3600) - 24])]

"""Each site's last status and its counts of alerts, from which notices are raised."""

import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypedDict

from fedids.storage.sqlite import open_database, read_database, transaction
from fedids_protocol.messages import AlertCount, HealthReport, SiteStatus, StatusRequest
from fedids_server.service.notices.database import MIGRATIONS, NAME
from fedids_server.service.notices.notice_log import Notice, NoticeLog
from fedids_server.service.notices.rising import EARLIER_MINUTES, RECENT_MINUTES, SiteHistory, rising_classes

_MINUTE_S = 60
_KEPT_COUNT_MINUTES = 90 * 24 * 60
_KEPT_WATCHED_MINUTES = 2 * EARLIER_MINUTES
_MAX_CATCH_UP_MINUTES = 180
_CATCH_UP_STEP_MINUTES = 5
_REPEAT_NOTICE_MINUTES = 60
_SHOWN_HOURS = 24

HourlyCount = TypedDict("HourlyCount", {"hour_s": int, "site": str, "class": str, "alerts": int})


class CountedUpTo(NamedTuple):
    """The number of a site's last alert that has been counted, and the detector's store to which it belongs."""

    alert: int
    store: str | None


@dataclass(frozen=True)
class LastStatus:
    """A site's last reply to a status request.

    Attributes:
        status: Its health report, if it has one, is without the alerts.
        asked_about: The federation's model at the time, to which the site's decision refers.
        heard_s: When it came, in Unix time.
        is_overdue: Whether a newer one should have come by now.
    """

    status: SiteStatus
    asked_about: int | None
    heard_s: float
    is_overdue: bool


class AlertCounts:
    """digests.sqlite in a coordinator's folder.

    Attributes:
        notices: Those that have been raised.
    """

    def __init__(self, folder: Path, *, read_only: bool = False) -> None:
        connect = read_database if read_only else open_database
        self._database = connect(folder / NAME, MIGRATIONS)
        self._checked_minute = _current_minute()
        self.notices = NoticeLog(self._database)

    def close(self) -> None:
        """Close the database."""
        self._database.close()

    def counted_up_to(self, site: str) -> CountedUpTo:
        """Where the site's next health report is to begin."""
        row = self._database.execute("SELECT last_alert, store FROM sites WHERE name = ?", [site]).fetchone()
        return CountedUpTo(row["last_alert"], row["store"]) if row else CountedUpTo(alert=0, store=None)

    def record(self, site: str, request: StatusRequest, status: SiteStatus, valid_for_s: float) -> None:
        """Store a site's reply to a status request, and add its alerts to the counts, in one transaction."""
        report = status.health_report
        now_s = time.time()
        standing = status.model_dump(exclude={"kind", "health_report"}) | {"asked_about": request.model}
        row = {
            "name": site,
            "heard_s": now_s,
            "overdue_s": now_s + valid_for_s,
            "in_use": status.in_use,
            "standing": json.dumps(standing),
            "health": report.model_dump_json(exclude={"alerts", "last_alert", "store"}) if report else None,
            "last_alert": report.last_alert if report else request.after_alert,
            "store": report.store if report else request.store,
        }
        with transaction(self._database):
            if report and report.running and not report.stalled:
                self._mark_watched(site)
            self._database.execute(
                "REPLACE INTO sites (name, heard_s, overdue_s, in_use, standing, health, last_alert, store)"
                " VALUES (:name, :heard_s, :overdue_s, :in_use, :standing, :health, :last_alert, :store)",
                row,
            )
            self._add_counts(site, report.alerts if report else ())
            self._delete_old_minutes()

    def last_statuses(self) -> dict[str, LastStatus]:
        """By site."""
        return {row["name"]: _last_status(row) for row in self._database.execute("SELECT * FROM sites")}

    def by_hour(self) -> list[HourlyCount]:
        """The alerts of the last day, by hour, site and class."""
        statement = """
            SELECT minute / 60 * 3600 AS hour_s, site, class, CAST(total(alerts) AS INTEGER) AS alerts
            FROM counts WHERE minute / 60 > ? GROUP BY hour_s, site, class
        """
        rows = self._database.execute(statement, [_current_minute() // 60 - _SHOWN_HOURS])
        return [{"hour_s": hour_s, "site": site, "class": name, "alerts": count} for hour_s, site, name, count in rows]

    def raise_notices(self) -> list[Notice]:
        """Raise a notice for each class that rises at several sites, and return the new ones, the latest first.

        It also looks at the time since the last call, because no health reports come during a training.
        """
        now = _current_minute()
        since = max(min(self._checked_minute, now), now - _MAX_CATCH_UP_MINUTES)
        histories = self._histories(since - RECENT_MINUTES - EARLIER_MINUTES)
        self._checked_minute = now

        raised = 0
        for minute in reversed(range(now, since - 1, -_CATCH_UP_STEP_MINUTES)):
            already_raised = self.notices.classes_since(_MINUTE_S * (minute - _REPEAT_NOTICE_MINUTES))
            for class_name, sites in rising_classes(histories, minute).items():
                if class_name not in already_raised:
                    self.notices.add(class_name, sites)
                    raised += 1
        return self.notices.latest(raised)

    def _mark_watched(self, site: str) -> None:
        """Mark this minute, and those since the site's last status if its detector was working then too."""
        statement = """
            SELECT heard_s FROM sites WHERE name = ? AND overdue_s > ?
            AND json_extract(health, '$.running') AND NOT json_extract(health, '$.stalled')
        """
        last = self._database.execute(statement, [site, time.time()]).fetchone()
        now = _current_minute()
        first = int(last["heard_s"] // _MINUTE_S) if last else now
        rows = [(minute, site) for minute in range(first, now + 1)]
        self._database.executemany("REPLACE INTO watched VALUES (?, ?)", rows)

    def _add_counts(self, site: str, counts: Iterable[AlertCount]) -> None:
        now = _current_minute()  # A site's clock may be ahead.
        rows = [(min(count.minute, now), site, count.class_name, count.severity, count.alerts) for count in counts]
        self._database.executemany(
            "INSERT INTO counts VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET alerts = alerts + excluded.alerts",
            rows,
        )

    def _delete_old_minutes(self) -> None:
        now = _current_minute()
        self._database.execute("DELETE FROM counts WHERE minute < ?", [now - _KEPT_COUNT_MINUTES])
        self._database.execute("DELETE FROM watched WHERE minute < ?", [now - _KEPT_WATCHED_MINUTES])

    def _histories(self, after_minute: int) -> dict[str, SiteHistory]:
        histories: dict[str, SiteHistory] = defaultdict(lambda: SiteHistory(watched=set(), alerts={}))
        for minute, site in self._database.execute("SELECT minute, site FROM watched WHERE minute > ?", [after_minute]):
            histories[site].watched.add(minute)
        statement = (
            "SELECT minute, site, class, total(alerts) FROM counts WHERE minute > ? GROUP BY minute, site, class"
        )
        for minute, site, class_name, count in self._database.execute(statement, [after_minute]):
            histories[site].watched.add(minute)  # An alert shows that the detector ran.
            histories[site].alerts.setdefault(class_name, {})[minute] = int(count)
        return dict(histories)


def _last_status(row: sqlite3.Row) -> LastStatus:
    standing = json.loads(row["standing"])
    asked_about = standing.pop("asked_about", None)
    # A row from format version 1 has an empty standing.
    status = SiteStatus.model_validate(standing or {"reviewed": 0, "in_use": row["in_use"]})
    if row["health"]:
        report = HealthReport(last_alert=row["last_alert"], alerts=[], **json.loads(row["health"]))
        status = status.replace(health_report=report)
    return LastStatus(status, asked_about, row["heard_s"], is_overdue=time.time() > row["overdue_s"])


def _current_minute() -> int:
    return int(time.time() // _MINUTE_S)

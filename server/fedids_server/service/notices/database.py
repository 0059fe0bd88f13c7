"""The tables of digests.sqlite, in which the coordinator keeps what the sites report between trainings.

- sites: each site's last status. `standing` and `health` are JSON.
- counts: its alerts, by minute of Unix time, class and severity.
- watched: the minutes in which its detector is known to have run.
- notices: classes that rose at several sites, and what the webhook made of each.
"""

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

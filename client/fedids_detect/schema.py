"""The tables of detector.sqlite, as the steps from each format version to the next."""

_VERSION_1 = (
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT)",
    "CREATE TABLE positions (id INTEGER PRIMARY KEY, head, offset, tail, header, inode, seen)",
    "CREATE TABLE delivered (id INTEGER PRIMARY KEY, message INTEGER)",
    "CREATE TABLE history (id INTEGER PRIMARY KEY, name, hosts, records)",
    """CREATE TABLE alerts (
        id INTEGER PRIMARY KEY, stored_s, first_s, last_s, flows, class, severity, source, destination,
        grouped_by, details, verdict, is_queued DEFAULT 0
    )""",
    "CREATE INDEX unqueued ON alerts (id) WHERE NOT is_queued",
    "CREATE TABLE outbox (id INTEGER PRIMARY KEY, severity, line)",
    "CREATE TABLE records (id INTEGER PRIMARY KEY, stored_s, first_alert, last_alert, is_marked, content)",
    "CREATE TABLE rejected (id INTEGER PRIMARY KEY, stored_s, reason, line)",
)

_VERSION_2 = (
    # Alerts are numbered from 1 in every store, so whoever counts them must be able to tell stores apart.
    "INSERT INTO facts VALUES ('store_id', json_quote(lower(hex(randomblob(16)))))",
)

MIGRATIONS = (_VERSION_1, _VERSION_2)

"""Keeping the store within its limits. Analysts' work, unsent alerts and unscored input never go."""

import time

from fedids.parsing.times import DAY_S
from fedids_detect.mqtt.client import LAST_NUMBER
from fedids_detect.state.store import KEPT_REJECTED, Store

_KEPT_ROWS = {"rejected": KEPT_REJECTED, "delivered": LAST_NUMBER}
_DISPOSABLE = {"records": "NOT is_marked", "alerts": "is_queued AND verdict IS NULL"}  # First things first.
_SUSPECT_JUMP_S = 7 * DAY_S
# What the detector needs to go on. Dropping alerts cannot shrink it, so it is outside the limit on size.
_WORKING_BYTES = (
    "SELECT total(length(hosts) + length(records)) FROM history",
    "SELECT total(length(key) + length(content)) FROM grouping",
    "SELECT total(length(lines)) FROM inbox",
    "SELECT count(*) * 5000 FROM positions",
    "SELECT count(*) * 256 FROM passed_over",
    "SELECT count(*) * 16 FROM delivered",
)


def prune(store: Store, keep_days: float, keep_mb: float) -> None:
    for table, rows in _KEPT_ROWS.items():
        store.execute(f"DELETE FROM {table} WHERE id <= (SELECT max(id) FROM {table}) - ?", [rows])
    if _is_clock_credible(store):
        _prune_by_age(store, keep_days)
    if _used_bytes(store) > keep_mb * 1e6:
        _prune_by_size(store, keep_mb * 1e6 + sum(store.execute(query).fetchone()[0] for query in _WORKING_BYTES))


def _is_clock_credible(store: Store) -> bool:
    """A clock that leaps ahead would make everything look old. It is believed once it has stayed there for a day."""
    now_s = time.time()
    clock = store.fact("clock", {"believed_s": now_s, "leapt_s": None})
    has_leapt = now_s - clock["believed_s"] > _SUSPECT_JUMP_S
    leapt_s = min(clock["leapt_s"] or now_s, now_s)
    if has_leapt and now_s - leapt_s < DAY_S:
        store.set_fact("clock", clock | {"leapt_s": leapt_s})
        return False
    store.set_fact("clock", {"believed_s": now_s, "leapt_s": None})
    return True


def _prune_by_age(store: Store, keep_days: float) -> None:
    now_s = time.time()
    span = {"oldest_s": now_s - keep_days * DAY_S, "now_s": now_s}
    for table, condition in (_DISPOSABLE | {"rejected": "1"}).items():
        # Rows are in order of age, but for those of a wrong clock, so this reads little more than what goes.
        young = f"SELECT id FROM {table} WHERE stored_s BETWEEN :oldest_s AND :now_s ORDER BY id LIMIT 1"
        store.execute(
            f"DELETE FROM {table} WHERE id < coalesce(({young}), 1e18) AND stored_s < :oldest_s AND {condition}", span
        )


def _prune_by_size(store: Store, max_bytes: float) -> None:
    for table, condition in _DISPOSABLE.items():
        oldest = f"DELETE FROM {table} WHERE id IN (SELECT id FROM {table} WHERE {condition} ORDER BY id LIMIT 20)"
        while _used_bytes(store) > max_bytes and store.execute(oldest).rowcount:
            pass


def _used_bytes(store: Store) -> int:
    pages, free, size = (
        store.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)

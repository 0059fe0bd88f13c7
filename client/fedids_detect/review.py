"""Stored alerts as an analyst lists and marks them, and as a training reads the marks."""

import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fedids.addresses import Hosts
from fedids.errors import InputError
from fedids.labels import label_key
from fedids_detect import samples
from fedids_detect.store import Store
from fedids_detect.verdict_names import NO_VERDICT, stored_verdict


@dataclass(frozen=True)
class Filter:
    name: str | None = None
    host: str | None = None
    severity: int = 3  # Or more serious.
    since_s: float = 0.0
    verdict: str | None = None


def as_alert(row: sqlite3.Row) -> dict[str, Any]:
    shown = ("id", "first_s", "last_s", "flows", "class", "severity", "source", "destination", "grouped_by", "verdict")
    return {name: row[name] for name in shown} | dict(json.loads(row["details"]))


def alerts(store: Store, wanted: Filter, most: int | None) -> list[dict[str, Any]]:
    """The latest that fit, oldest first."""
    hosts = Hosts(wanted.host) if wanted.host else None
    query = "SELECT * FROM alerts WHERE severity <= ? AND last_s >= ? ORDER BY id DESC"
    fitting = (
        row
        for row in store.execute(query, [wanted.severity, wanted.since_s])
        if wanted.name is None or label_key(row["class"]) == label_key(wanted.name)
        if wanted.verdict is None or label_key(row["verdict"] or NO_VERDICT) == label_key(wanted.verdict)
        if hosts is None or row["source"] in hosts or row["destination"] in hosts
    )
    return [as_alert(row) for row in islice(fitting, most)][::-1]


def mark(store: Store, ids: Sequence[int], verdict: str) -> dict[int, int]:
    """`verdict` is benign, a class, attack for the alert's own class, or none. Returns each alert's kept records."""
    kept = {}
    with store.transaction():
        for alert in ids:
            if not (row := store.execute("SELECT class FROM alerts WHERE id = ?", [alert]).fetchone()):
                raise InputError(f"there is no alert {alert}")
            store.execute("UPDATE alerts SET verdict = ? WHERE id = ?", [stored_verdict(verdict, row[0]), alert])
            kept[alert] = _keep_records(store, alert)
        store.set_fact("marked_s", time.time())
    return kept


def verdicts(store: Store) -> Iterator[tuple[str, pa.Table]]:
    """Each verdict with its incident's first records."""
    query = (
        "SELECT verdict, content FROM records JOIN alerts ON alerts.id = first_alert WHERE is_marked AND verdict > ''"
    )
    for verdict, content in store.execute(f"{query} ORDER BY records.id").fetchall():
        yield verdict, samples.unpacked(content)


def _keep_records(store: Store, alert: int) -> int:
    """Copy them to where no limit on age or size reaches them."""
    query = "SELECT is_marked, content FROM records WHERE ? BETWEEN first_alert AND last_alert ORDER BY id"
    found: dict[bool, list[pa.Table]] = {False: [], True: []}
    for is_marked, content in store.execute(query, [alert]):
        table = samples.unpacked(content)
        found[bool(is_marked)].append(table.filter(pc.equal(table[samples.ALERT], alert)))
    parts = [part for part in max(found.values(), key=lambda parts: sum(map(len, parts))) if len(part)]
    store.execute("DELETE FROM records WHERE is_marked AND first_alert = ?", [alert])
    for schema in dict.fromkeys(part.schema for part in parts):
        table = pa.concat_tables(part for part in parts if part.schema == schema).combine_chunks()
        row = (time.time(), alert, alert, samples.as_bytes(table))
        store.execute("INSERT INTO records VALUES (NULL, ?, ?, ?, 1, ?)", row)
    return sum(map(len, parts))

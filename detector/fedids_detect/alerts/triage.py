"""Stored alerts as an analyst lists and marks them, and as a training reads the marks."""

import json
import logging
import sqlite3
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedids.errors import InputError, listed
from fedids.model.model import UNKNOWN
from fedids.parsing.addresses import Hosts
from fedids.records.labels.labels import label_key
from fedids_detect.alerts.verdict_names import ATTACK, BENIGN, NO_VERDICT, stored_verdict
from fedids_detect.incidents.groupings import ROLES
from fedids_detect.incidents.involved import MAX_NAMED, all_names, coverage_of
from fedids_detect.state import samples
from fedids_detect.state.store import Store

_FROM_THE_ROW = (
    *("id", "time_s", "first_s", "last_s", "flows", "class", "severity"),
    *("source", "destination", "grouped_by", "verdict"),
)
_TELLING_COLUMNS = (samples.HOST, "protocol", "service", "port_range")

log = logging.getLogger("fedids")


@dataclass(frozen=True)
class Filter:
    name: str | None = None
    host: str | None = None
    severity: int = 3  # Or more serious.
    since_s: float = 0.0
    verdict: str | None = None


def as_alert(row: sqlite3.Row) -> dict[str, Any]:
    alert = {name: row[name] for name in _FROM_THE_ROW} | {"follows": None, "because": None}
    return alert | coverage_of(row) | dict(json.loads(row["details"]))


def alerts(store: Store, wanted: Filter, most: int | None, *, in_full: bool = False) -> list[dict[str, Any]]:
    """The latest that fit, oldest first. `in_full` names every host and port, and not only the first ones."""
    hosts = Hosts(wanted.host) if wanted.host else None
    found: list[dict[str, Any]] = []
    unsure: list[int] = []
    query = "SELECT * FROM alerts WHERE severity <= ? AND updated_s >= ? ORDER BY id DESC"
    for row in store.execute(query, [wanted.severity, wanted.since_s]):
        if wanted.name is not None and label_key(row["class"]) != label_key(wanted.name):
            continue
        if wanted.verdict is not None and label_key(row["verdict"] or NO_VERDICT) != label_key(wanted.verdict):
            continue
        alert = as_alert(row)
        if in_full:
            alert |= {f"{role}s": all_names(store, row, role) for role in ROLES.values()}
        if hosts is None or _name_first(store, row, hosts, alert):
            found.append(alert)
        elif not alert["names_all"]:
            unsure.append(alert["id"])
        if len(found) == most:
            break
    if unsure:
        latest = ", ".join(f"#{each}" for each in unsure[:10])
        log.warning("%d more may involve that host, as not all their hosts were kept: %s.", len(unsure), latest)
    if not found:
        _warn_of_unknown_names(store, wanted)
    return found[::-1]


def note_as_shown(store: Store, shown: Sequence[dict[str, Any]]) -> None:
    """A verdict on one of these alerts may now label the records that it had then."""
    update = "UPDATE alerts SET shown_flows = max(shown_flows, ?) WHERE id = ?"
    with store.transaction():
        store.execute_each(update, [(alert["flows"], alert["id"]) for alert in shown])


def not_yet_shown(store: Store, found: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Those that have grown since they were last sent or listed."""
    grown = {row[0] for row in store.execute("SELECT id FROM alerts WHERE shown_flows < flows")}
    return [alert for alert in found if alert["id"] in grown]


def mark(store: Store, ids: Sequence[int], verdict: str) -> dict[int, int]:
    """`verdict` is benign, a class, attack for the alert's own class, or none. Returns each alert's kept records."""
    kept = {}
    grown = []
    with store.transaction():
        for alert in ids:
            if not (row := store.execute("SELECT * FROM alerts WHERE id = ?", [alert]).fetchone()):
                raise InputError(f"there is no alert {alert}")
            stored = stored_verdict(verdict, row["class"])
            store.execute("UPDATE alerts SET verdict = ? WHERE id = ?", [stored, alert])
            kept[alert] = _keep_records(store, row)
            if stored and row["shown_flows"] < min(row["flows"], samples.KEPT_OF_AN_INCIDENT):
                grown.append(alert)
        store.set_fact("marked_s", time.time())
    for alert in grown:
        log.warning("Alert %d has grown since it was shown. To label its later records, list and mark it again.", alert)
    return kept


def verdicts(store: Store) -> Iterator[tuple[str, pa.Table]]:
    """Each verdict with the records that it labels."""
    query = (
        "SELECT verdict, content FROM records JOIN alerts ON alerts.id = first_alert WHERE is_marked AND verdict > ''"
    )
    for verdict, content in store.execute(f"{query} ORDER BY records.id").fetchall():
        yield verdict, samples.unpacked(content)


def _warn_of_unknown_names(store: Store, wanted: Filter) -> None:
    """Or a slip in a name would read as an all-clear."""
    classes = [*store.fact("classes", [])[1:], UNKNOWN]
    classes += [row[0] for row in store.execute("SELECT DISTINCT class FROM alerts")]
    marks = [row[0] for row in store.execute("SELECT DISTINCT verdict FROM alerts WHERE verdict > ''")]
    verdicts = [BENIGN, ATTACK, NO_VERDICT, *marks, *classes]
    for kind, name, known in (("class", wanted.name, classes), ("verdict", wanted.verdict, verdicts)):
        if name is not None and label_key(name) not in map(label_key, known):
            log.warning("%r is no %s here. There are %s.", name, kind, listed(dict.fromkeys(known), 30))


def _name_first(store: Store, row: sqlite3.Row, hosts: Hosts, alert: dict[str, Any]) -> bool:
    """Put these hosts at the front of the alert's lists. False if it involves none of them."""
    is_involved = False
    for role in ("source", "destination"):
        if wanted := [name for name in all_names(store, row, role) if name in hosts]:
            named = alert[f"{role}s"]
            alert[f"{role}s"] = list(dict.fromkeys([*wanted, *named]))[: max(len(named), MAX_NAMED)]
            is_involved = True
    return is_involved


def _keep_records(store: Store, row: sqlite3.Row) -> int:
    """Copy those that a verdict labels to where no limit on age or size reaches them."""
    alert = row["id"]
    query = "SELECT is_marked, content FROM records WHERE ? BETWEEN first_alert AND last_alert ORDER BY id"
    found: dict[bool, list[pa.Table]] = {False: [], True: []}
    for is_marked, content in store.execute(query, [alert]):
        table = samples.unpacked(content)
        if len(own := table.filter(pc.equal(table[samples.ALERT], alert))):
            found[bool(is_marked)].append(own)
    # The limits may have dropped some of its records since an earlier verdict.
    parts = max(found.values(), key=lambda parts: sum(map(len, parts)))
    parts = [shown for part in parts if len(shown := _shown_records(row, part, parts[0]))]
    store.execute("DELETE FROM records WHERE is_marked AND first_alert = ?", [alert])
    for schema in dict.fromkeys(part.schema for part in parts):
        table = pa.concat_tables(part for part in parts if part.schema == schema).combine_chunks()
        values = (time.time(), alert, alert, samples.as_bytes(table))
        store.execute("INSERT INTO records VALUES (NULL, ?, ?, ?, 1, ?)", values)
    return sum(map(len, parts))


def _shown_records(row: sqlite3.Row, records: pa.Table, earliest: pa.Table) -> pa.Table:
    """Without those that came after the alert was last shown, or that turned out to begin another incident."""
    if samples.NUMBER not in records.column_names:
        # An incident of format version 1 could hold any of a host's traffic, and its alert showed only the first.
        for name in set(_TELLING_COLUMNS) & set(records.column_names) & set(earliest.column_names):
            records = records.filter(pc.is_in(records[name], earliest[name][:1].cast(records[name].type)))
        return records
    numbers = records[samples.NUMBER].to_numpy()
    is_shown = numbers <= row["shown_flows"]
    for by, value in json.loads(row["handed_on"]):
        is_shown &= numbers <= value if by == "after" else np.asarray(pc.not_equal(records[f"@{by}"], value))
    return records.filter(is_shown | (numbers == 1))

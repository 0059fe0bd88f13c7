"""The hosts and ports of each incident: their counts and the first ones in its own row, and the rest in a table."""

import json
import sqlite3
from collections import defaultdict
from itertools import filterfalse, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fedids.types import Array
from fedids_detect.incidents.community_id import WITH_PORTS
from fedids_detect.incidents.groupings import ROLES
from fedids_detect.state.store import Store

MAX_KEPT = 100_000  # Of each role. Without a limit, one spoofed flood would push every other alert out of the store.
MAX_NAMED = 20


class Involved:
    """Gathers the names of the records that have not been stored yet."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._names: dict[int, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))

    def add(self, alerts: Array, records: pa.Table) -> None:
        """`records` has a column for each role."""
        for role in ROLES.values():
            words = pc.dictionary_encode(records[role].combine_chunks())
            pairs = pd.unique(alerts * len(records) + words.indices.to_numpy())  # In the order of their coming.
            pair_alerts, places = np.divmod(pairs, len(records))
            order = np.argsort(pair_alerts, kind="stable")
            names = iter(words.dictionary.to_numpy(zero_copy_only=False)[places[order]].tolist())
            distinct, counts = np.unique(pair_alerts, return_counts=True)
            for alert, count in zip(distinct.tolist(), counts.tolist(), strict=True):
                self._names[alert][role] |= dict.fromkeys(filter(None, islice(names, count)))

    def save(self) -> None:
        """Within a transaction, after the alerts' own rows."""
        for alert, by_role in self._names.items():
            row = self._store.execute("SELECT coverage FROM alerts WHERE id = ?", [alert]).fetchone()
            if row is None:  # The store's limits have dropped it.
                continue
            coverage = json.loads(row["coverage"]) if row["coverage"] else _coverage({}, names_all=True)
            for role, names in by_role.items():
                self._keep(alert, role, names, coverage)
            if (updated := json.dumps(coverage)) != row["coverage"]:
                self._store.execute("UPDATE alerts SET coverage = ? WHERE id = ?", [updated, alert])

    def confirm(self) -> None:
        self._names.clear()

    def _keep(self, alert: int, role: str, names: dict[str, None], coverage: dict[str, Any]) -> None:
        named = coverage[f"{role}s"]
        known = set(named)
        waiting = filterfalse(known.__contains__, names)
        first = list(islice(waiting, MAX_NAMED - len(named)))
        named += first
        coverage[f"{role}_count"] += len(first)
        while part := list(islice(waiting, MAX_KEPT - coverage[f"{role}_count"])):
            insert = "INSERT OR IGNORE INTO involved SELECT ?, ?, value FROM json_each(?)"
            coverage[f"{role}_count"] += self._store.execute(insert, [alert, role, json.dumps(part)]).rowcount
        if coverage[f"{role}_count"] >= MAX_KEPT:
            coverage["names_all"] = False


def coverage_of(row: sqlite3.Row) -> dict[str, Any]:
    """How many sources, destinations and ports an alert covers, the first of each, and whether all were kept."""
    if row["coverage"]:
        return dict(json.loads(row["coverage"]))
    # Format version 1 of the store kept only the first record's.
    flow = json.loads(row["details"])["flow"]
    names = {role: [row[role]] for role in ("source", "destination") if row[role]}
    if flow.get("protocol", "tcp") in WITH_PORTS and "destination_port" in flow:
        names["port"] = [f"{flow['destination_port']:g}"]
    return _coverage(names, names_all=row["flows"] == 1)


def all_names(store: Store, row: sqlite3.Row, role: str) -> list[str]:
    """Those that were kept of an alert, the first ones first."""
    coverage = coverage_of(row)
    names = dict.fromkeys(coverage[f"{role}s"])
    if coverage[f"{role}_count"] > len(names):
        query = "SELECT name FROM involved WHERE alert = ? AND role = ?"
        names |= dict.fromkeys(found[0] for found in store.execute(query, [row["id"], role]).fetchall())
    return list(names)


def _coverage(names: dict[str, list[str]], *, names_all: bool) -> dict[str, Any]:
    coverage: dict[str, Any] = {}
    for role in ROLES.values():
        coverage[f"{role}s"] = names.get(role, [])
        coverage[f"{role}_count"] = len(coverage[f"{role}s"])
    return coverage | {"names_all": names_all}

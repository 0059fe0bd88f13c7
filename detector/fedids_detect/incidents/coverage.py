"""The hosts and ports that each incident covers.

Their counts and the first few names are in the alert's own row, and the other names are in the table `involved`.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import filterfalse, islice
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fedids.types import IntArray
from fedids_detect.incidents.alarm import Role
from fedids_detect.incidents.community_id import PORT_PROTOCOLS
from fedids_detect.state.store import Store

# For each role of one alert.
MAX_KEPT_NAMES = 100_000  # Without a limit, one spoofed flood would push every other alert out of the store.
MAX_LISTED_NAMES = 20

_INSERT_NAMES = "INSERT OR IGNORE INTO involved SELECT ?, ?, value FROM json_each(?)"

_OrderedNames = dict[str, None]  # A set that keeps its order.


@dataclass
class Endpoints:
    """An alert's sources, its destinations or its ports: the first few names, and how many there are."""

    names: list[str] = field(default_factory=list)
    count: int = 0


@dataclass
class Coverage:
    """An alert's endpoints in each role, and whether the store has kept the names of them all."""

    by_role: dict[Role, Endpoints] = field(default_factory=lambda: {role: Endpoints() for role in Role})
    is_complete: bool = True

    @classmethod
    def from_row(cls, row: sqlite3.Row) -> Self:
        """Read it from a row of the table `alerts`."""
        if row["coverage"]:
            return cls.from_json(row["coverage"])

        # Format version 1 of the store kept only the first record's endpoints.
        flow = json.loads(row["details"])["flow"]
        has_port = flow.get("protocol", "tcp") in PORT_PROTOCOLS and "destination_port" in flow
        first_names = {
            Role.SOURCE: row["source"],
            Role.DESTINATION: row["destination"],
            Role.PORT: f"{flow['destination_port']:g}" if has_port else "",
        }
        by_role = {role: Endpoints([name], 1) if name else Endpoints() for role, name in first_names.items()}
        return cls(by_role, is_complete=row["flows"] == 1)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Parse the column `coverage`."""
        fields = json.loads(text)
        by_role = {role: Endpoints(fields[f"{role}s"], fields[f"{role}_count"]) for role in Role}
        return cls(by_role, fields["names_all"])

    def to_dict(self) -> dict[str, Any]:
        """Its JSON fields, both in the store and in `fedids alerts --json`."""
        fields: dict[str, Any] = {}
        for role, endpoints in self.by_role.items():
            fields[f"{role}s"] = endpoints.names
            fields[f"{role}_count"] = endpoints.count
        fields["names_all"] = self.is_complete
        return fields


class CoverageWriter:
    """Buffers the endpoints of new alarms, and adds them to their alerts."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unsaved: dict[int, dict[Role, _OrderedNames]] = defaultdict(lambda: defaultdict(dict))

    def add(self, alert_ids: IntArray, endpoints: pa.Table) -> None:
        """Note the endpoints of some alarms.

        Args:
            alert_ids: (alarms,) The alert that each alarm belongs to.
            endpoints: A row for each alarm, and a text column for each `Role`.
        """
        alarms = len(endpoints)
        for role in Role:
            # Each pair of an alert and a name becomes one number, so that a flood's repeats are dropped at once.
            encoded = pc.dictionary_encode(endpoints[role].combine_chunks())
            pairs = pd.unique(alert_ids * alarms + encoded.indices.to_numpy())  # In the order of their arrival.
            pair_alerts, name_indices = np.divmod(pairs, alarms)

            by_alert = np.argsort(pair_alerts, kind="stable")
            distinct_names = encoded.dictionary.to_numpy(zero_copy_only=False)
            names = iter(distinct_names[name_indices[by_alert]].tolist())
            distinct_alerts, name_counts = np.unique(pair_alerts, return_counts=True)
            for alert_id, count in zip(distinct_alerts.tolist(), name_counts.tolist(), strict=True):
                own_names = filter(None, islice(names, count))
                self._unsaved[alert_id][role] |= dict.fromkeys(own_names)

    def save(self) -> None:
        """Write the new endpoints. The alerts' own rows must have been written first."""
        for alert_id, names_by_role in self._unsaved.items():
            row = self._store.execute("SELECT coverage FROM alerts WHERE id = ?", [alert_id]).fetchone()
            if row is None:  # The store's limits have dropped the alert.
                continue
            coverage = Coverage.from_json(row["coverage"]) if row["coverage"] else Coverage()
            for role, names in names_by_role.items():
                endpoints = coverage.by_role[role]
                self._add_names(alert_id, role, names, endpoints)
                if endpoints.count >= MAX_KEPT_NAMES:
                    coverage.is_complete = False
            updated = json.dumps(coverage.to_dict())
            if updated != row["coverage"]:
                self._store.execute("UPDATE alerts SET coverage = ? WHERE id = ?", [updated, alert_id])

    def confirm(self) -> None:
        """Forget the endpoints that are now committed."""
        self._unsaved.clear()

    def _add_names(self, alert_id: int, role: Role, names: Iterable[str], endpoints: Endpoints) -> None:
        """Add names to `endpoints` while its list has room, and then to the table."""
        unlisted = filterfalse(set(endpoints.names).__contains__, names)
        newly_listed = list(islice(unlisted, MAX_LISTED_NAMES - len(endpoints.names)))
        endpoints.names += newly_listed
        endpoints.count += len(newly_listed)
        # The table ignores the names that it has, so there may be room for another part.
        while part := list(islice(unlisted, MAX_KEPT_NAMES - endpoints.count)):
            endpoints.count += self._store.execute(_INSERT_NAMES, [alert_id, role, json.dumps(part)]).rowcount


def all_names(store: Store, alert_id: int, role: Role, endpoints: Endpoints) -> list[str]:
    """Every name that was kept for one role of an alert, beginning with those that `endpoints` lists."""
    names = dict.fromkeys(endpoints.names)
    if endpoints.count > len(names):
        rows = store.execute("SELECT name FROM involved WHERE alert = ? AND role = ?", [alert_id, role]).fetchall()
        names |= dict.fromkeys(row["name"] for row in rows)
    return list(names)

"""A detector's alerts: one for each new incident, with what it says and the records that a verdict can label."""

import json
import math
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fedids.model import Model
from fedids.model.explain import top_columns
from fedids.types import Array
from fedids_detect.alerts.activity import Alarming, activity
from fedids_detect.alerts.allowlist import Allowlist
from fedids_detect.alerts.reasons import described
from fedids_detect.clock import Clock, Times
from fedids_detect.incidents import open_incidents
from fedids_detect.incidents.community_id import community_id
from fedids_detect.incidents.correlation import Incident
from fedids_detect.incidents.groupings import ROLES
from fedids_detect.incidents.involved import Involved
from fedids_detect.scoring import Scored
from fedids_detect.state import samples
from fedids_detect.state.store import Store

_DRIVERS = 3
_CELLS_AT_A_TIME = 200_000  # An explanation scores two rows for each column.
_LONGEST_TEXT = 100

_INSERT = """
    INSERT INTO alerts (id, stored_s, time_s, first_s, class, severity, source, destination, grouped_by, details)
    VALUES (:id, :stored_s, :time_s, :first_s, :class, :severity, :source, :destination, :grouped_by, :details)
"""
_GROW = "UPDATE alerts SET last_s = ?, flows = ?, updated_s = ? WHERE id = ?"
_HAND_ON = "UPDATE alerts SET handed_on = json_insert(handed_on, '$[#]', json(?)) WHERE id = ?"


class Alerting:
    def __init__(self, store: Store) -> None:
        self.is_live = False
        self._store = store
        self._allowlist: Allowlist | None = None
        self._classes: list[str] = store.fact("all_classes", store.fact("classes", [])[1:])
        self._clock = Clock(store.fact("records_clock"))
        self._incidents = open_incidents.load(store)
        self._involved = Involved(store)
        # What has not been stored yet.
        self._new: list[dict[str, Any]] = []
        self._grown: dict[int, tuple[Incident, float]] = {}  # With the alert time of its latest record.
        self._handed_on: list[tuple[str, int | None]] = []
        self._kept: list[tuple[int, int, bytes]] = []

    def allow(self, path: Path | None, model: Model) -> None:
        """Take up an allowlist. It may name an earlier model's class, so that a rollback cannot stop the detector."""
        self._classes = list(dict.fromkeys([*self._classes, *model.classes[1:]]))
        self._allowlist = Allowlist(path, model, self._classes) if path else None

    def add(self, scored: Scored, counts: Counter[str]) -> Array:
        """Returns which records are alarming, and not on the allowlist."""
        if self.is_live:
            self._clock.note_the_present()
        times = self._clock.read(scored.times_s())
        is_alarming = np.zeros(len(scored), bool)
        above = np.flatnonzero(scored.predictions.alerts)
        if not len(above):
            return is_alarming
        table = activity(scored.parties(above), scored.predictions.take(above), times.own_s[above], times.hours[above])
        alarming = Alarming.of(table, scored.model, scored.predictions.alert_thresholds, self._allowlist)
        rows = above[alarming.rows]
        counts.update(alarming_records=len(rows), allowed_records=len(above) - len(rows))
        if len(rows):
            begun = self._group(scored, times, rows, alarming)
            counts.update(f"alerts {incident.severity}" for incident in begun)
        is_alarming[rows] = True
        return is_alarming

    def save(self) -> None:
        store = self._store
        store.set_fact("records_clock", self._clock.state())
        store.set_fact("all_classes", self._classes)
        if not self._grown:
            return
        now_s = time.time()
        store.execute_each(_INSERT, [row | {"stored_s": now_s} for row in self._new])
        store.execute_each(_GROW, [(each.last_s, each.flows, time_s, each.id) for each, time_s in self._grown.values()])
        store.execute_each(_HAND_ON, self._handed_on)
        store.execute_each("INSERT INTO records VALUES (NULL, ?, ?, ?, 0, ?)", [(now_s, *kept) for kept in self._kept])
        self._involved.save()
        open_incidents.save(store, self._incidents)

    def confirm(self) -> None:
        self._new.clear()
        self._grown.clear()
        self._handed_on.clear()
        self._kept.clear()
        self._involved.confirm()
        open_incidents.confirm(self._incidents)

    def _group(self, scored: Scored, times: Times, rows: Array, alarming: Alarming) -> list[Incident]:
        """Returns the incidents that begin."""
        incidents: list[Incident] = []
        places: list[int] = []
        for incident in map(self._incidents.add, alarming.records()):
            incidents.append(incident)
            places.append(incident.flows)
        ids = np.array([incident.id for incident in incidents])
        numbers = np.array(places)  # Each record's, within its incident.
        parties = alarming.table.select(list(ROLES.values()))
        self._keep_records(scored, rows, ids, parties.append_column("number", pa.array(numbers)))

        latest = len(ids) - 1 - np.unique(ids[::-1], return_index=True)[1]
        for at, time_s in zip(latest.tolist(), times.for_alerts(rows[latest], is_live=self.is_live), strict=True):
            self._grown[incidents[at].id] = incidents[at], time_s

        # All the records of a narrow incident have the hosts and the port of its first.
        may_be_new = (numbers == 1) | np.isin(ids, [incidents[at].id for at in latest if incidents[at].level])
        if may_be_new.any():
            self._involved.add(ids[may_be_new], parties.filter(may_be_new))

        opening = np.flatnonzero(numbers == 1)
        begun = [incidents[at] for at in opening.tolist()]
        if begun:
            self._raise(scored, times, rows[opening], begun, alarming.table["class"].take(opening).to_pylist())
        return begun

    def _keep_records(self, scored: Scored, rows: Array, ids: Array, about: pa.Table) -> None:
        is_kept = about["number"].to_numpy() <= samples.KEPT_OF_AN_INCIDENT
        if self._store.is_persistent and is_kept.any():
            content = samples.packed(scored, rows[is_kept], ids[is_kept], about.filter(is_kept))
            self._kept.append((int(ids[is_kept].min()), int(ids[is_kept].max()), content))

    def _raise(self, scored: Scored, times: Times, rows: Array, incidents: list[Incident], classes: list[str]) -> None:
        """`rows` are the incidents' first records."""
        times_s = times.for_alerts(rows, is_live=self.is_live)
        for at, details in enumerate(_details(scored, rows)):
            incident = incidents[at]
            row = {
                "id": incident.id,
                "time_s": times_s[at],
                "first_s": max(0, details["flow"].get("start_s", incident.first_s)),
                "class": classes[at],
                "severity": incident.severity,
                "source": details["flow"].get("source", ""),
                "destination": details["flow"].get("destination", ""),
                "grouped_by": incident.grouped_by,
                "details": json.dumps(details | {"follows": incident.follows, "because": incident.because}),
            }
            self._new.append(row)
            if incident.takes_over:
                self._handed_on.append((json.dumps(incident.takes_over), incident.follows))


def _details(scored: Scored, rows: Array) -> list[dict[str, Any]]:
    model = scored.model
    columns = model.feature_schema.columns
    parts = np.array_split(rows, min(len(rows), 1 + len(rows) * len(columns) ** 2 // _CELLS_AT_A_TIME))
    driving = np.vstack([top_columns(model, scored.rows.take(part), _DRIVERS) for part in parts])
    sources = {at: scored.inputs.columns[columns[at].source] for at in np.unique(driving).tolist()}
    details = []
    for row, positions, cells in zip(rows.tolist(), driving.tolist(), scored.parties(rows).to_pylist(), strict=True):
        values = [(columns[at], sources[at][row].as_py()) for at in positions]
        flow = _shown(cells)
        details.append(
            {
                "score": float(scored.predictions.scores[row]),
                "model": model.version,
                "community_id": community_id(flow),
                "reasons": [described(*pair, model.input_spec) for pair in values],
                "flow": flow,
            }
        )
    return details


def _shown(cells: dict[str, Any]) -> dict[str, Any]:
    """A record without its gaps, and with text from the network cut short."""
    shown: dict[str, Any] = {}
    for name, cell in cells.items():
        if isinstance(cell, str):
            if cell:
                shown[name] = cell[:_LONGEST_TEXT]
        elif cell is not None and math.isfinite(cell):
            shown[name] = cell
    return shown

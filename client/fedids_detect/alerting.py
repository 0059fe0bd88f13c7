"""Which records alarm, which incidents they make, and what each new incident's alert says."""

import json
import time
from collections import Counter
from typing import Any

import numpy as np

from fedids.base import Array
from fedids.influence import drivers
from fedids.model import UNKNOWN, Model, Verdicts
from fedids_detect import samples
from fedids_detect.allowlist import Allowlist
from fedids_detect.community import community_id
from fedids_detect.incidents import MOST_OPEN, Incident, Incidents
from fedids_detect.scoring import Scored
from fedids_detect.store import Store
from fedids_detect.wording import described

_DRIVERS = 3
_CELLS_AT_A_TIME = 200_000  # An explanation scores two rows for each column.
_KEPT_ROWS = 200  # Of each incident, for a verdict to label.
_SURE = 0.99
_FAR_BEYOND = 1.5  # The threshold, in the logarithm of the anomaly members' error.


def class_names(scored: Scored, rows: Array) -> list[str]:
    names: list[str] = np.array([*scored.model.classes, UNKNOWN], object)[scored.verdicts.attacks(rows)].tolist()
    return names


def severities(model: Model, verdicts: Verdicts) -> Array:
    """1 where the class is sure, 2 where an attack is likelier than not or a record is very strange, and else 3."""
    is_very_strange = verdicts.suspicion > verdicts.alarm.log_odds + _FAR_BEYOND
    if not model.ensemble.classifiers:
        return np.where(is_very_strange, 2, 3)
    is_named = verdicts.log_odds > verdicts.alarm.log_odds
    is_sure = is_named & (verdicts.chances[:, 1:].max(axis=1) >= np.log(_SURE))
    return np.where(is_sure, 1, np.where(np.where(is_named, verdicts.log_odds > 0, is_very_strange), 2, 3))


class Alerting:
    def __init__(self, store: Store) -> None:
        self._store, self.allowlist = store, Allowlist(None)
        fields = "id, first_s, last_s, flows, class, source, destination, severity, grouped_by"
        latest = store.execute(f"SELECT {fields} FROM alerts ORDER BY id DESC LIMIT {MOST_OPEN}").fetchall()
        self._incidents = Incidents([Incident(*row) for row in reversed(latest)], store.fact("next_alert", 1))
        self._touched: dict[int, Incident] = {}
        self._new: list[tuple[Incident, dict[str, Any]]] = []
        self._kept: list[tuple[int, int, bytes]] = []

    def add(self, scored: Scored, counts: Counter[str]) -> None:
        if not len(rows := np.flatnonzero(scored.verdicts.alerts)):
            return
        parties, names = scored.parties(rows), class_names(scored, rows)
        heard = np.flatnonzero(~self.allowlist.allows(parties, names))
        counts.update(alarming_records=len(heard), allowed_records=len(rows) - len(heard))
        ends = (parties[end].take(heard).to_pylist() for end in ("source", "destination"))
        opening, kept = {}, {}
        times_s, levels = scored.times_s()[rows[heard]], severities(scored.model, scored.verdicts.take(rows[heard]))
        for at, *record in zip(heard.tolist(), *ends, times_s.tolist(), levels.tolist(), strict=True):
            incident = self._incidents.add(names[at], *record)
            self._touched[incident.id] = incident
            if incident.flows <= _KEPT_ROWS:
                kept[at] = incident.id
                if incident.flows == 1:
                    opening[at] = incident
        if kept and self._store.is_lasting:
            ids = list(kept.values())
            self._kept.append((min(ids), max(ids), samples.packed(scored, rows[list(kept)], ids)))
        if opening:
            details = _details(scored, rows[list(opening)], parties.take(list(opening)).to_pylist())
            self._new += zip(opening.values(), details, strict=True)
            counts.update(f"alerts {incident.severity}" for incident in opening.values())

    def save(self) -> None:
        if not self._touched:
            return
        now, store = time.time(), self._store
        store.execute_each(
            "INSERT INTO alerts (id, stored_s, first_s, class, severity, source, destination, grouped_by, details)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [
                (
                    i.id,
                    now,
                    i.first_s,
                    i.name,
                    i.severity,
                    i.source,
                    i.destination,
                    i.grouped_by,
                    json.dumps(more),
                )
                for i, more in self._new
            ],
        )
        grown = [(incident.last_s, incident.flows, incident.id) for incident in self._touched.values()]
        store.execute_each("UPDATE alerts SET last_s = ?, flows = ? WHERE id = ?", grown)
        store.execute_each("INSERT INTO records VALUES (NULL, ?, ?, ?, 0, ?)", [(now, *kept) for kept in self._kept])
        store.set_fact("next_alert", self._incidents.next_id)

    def confirm(self) -> None:
        self._touched, self._new, self._kept = {}, [], []


def _details(scored: Scored, rows: Array, parties: list[dict[str, Any]]) -> list[dict[str, Any]]:
    model, verdicts, columns = scored.model, scored.verdicts, scored.model.space.columns
    parts = np.array_split(rows, min(len(rows), 1 + len(rows) * len(columns) ** 2 // _CELLS_AT_A_TIME))
    driving = np.vstack([drivers(model, scored.rows.take(part), _DRIVERS) for part in parts])
    details = []
    for at, (row, flow) in enumerate(zip(rows.tolist(), parties, strict=True)):
        values = [(columns[p], scored.inputs.columns[columns[p].source][row].as_py()) for p in driving[at]]
        flow = {name: value for name, value in flow.items() if value == value and value != ""}  # Without gaps.
        details.append(
            {
                "score": float(verdicts.scores[row]),
                "model": model.version,
                "community_id": community_id(flow),
                "reasons": [described(*pair, of_flows=model.view.kind == "flows") for pair in values],
                "flow": flow,
            }
        )
    return details

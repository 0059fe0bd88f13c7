"""Open incidents in the store, so that those after a restart are the ones without it."""

import json
from itertools import islice
from typing import Any

import orjson

from fedids_detect.incidents.correlation import Crowd, Incident, Incidents, Pace
from fedids_detect.incidents.lru_table import LruTable
from fedids_detect.state.store import Store


def load(store: Store) -> Incidents:
    incidents = Incidents(store.fact("next_alert", 1), is_stored=True)
    for kind, key, content in store.execute("SELECT kind, key, content FROM grouping ORDER BY used"):
        if kind == "incident":
            incidents.open.entries[tuple(json.loads(key))] = [_incident(fields) for fields in json.loads(content)]
        else:
            incidents.crowds.entries[tuple(json.loads(key))] = [Crowd(**fields) for fields in json.loads(content)]
    return incidents


def save(store: Store, incidents: Incidents) -> None:
    """Within a transaction, which may be tried again."""
    store.set_fact("next_alert", incidents.next_id)
    if store.is_persistent:
        _save(store, "incident", incidents.open)
        _save(store, "crowd", incidents.crowds)


def confirm(incidents: Incidents) -> None:
    incidents.open.note_as_stored()
    incidents.crowds.note_as_stored()


def _incident(fields: dict[str, Any]) -> Incident:
    for name in ("minute", "long_window"):
        fields[name] = Pace(**fields[name])
    return Incident(**fields)


def _save(store: Store, kind: str, recent: LruTable[Any]) -> None:
    """The changed keys that are left are the last used ones. They are numbered on, to keep that order."""
    gone = [(kind, orjson.dumps(key)) for key in recent.changed if key not in recent.entries]
    store.execute_each("DELETE FROM grouping WHERE kind = ? AND key = ?", gone)
    latest = list(islice(reversed(recent.entries), len(recent.changed) - len(gone)))
    uses = store.fact("grouping_uses", 0) + len(latest)
    rows = [(kind, orjson.dumps(key), uses - at, orjson.dumps(recent.entries[key])) for at, key in enumerate(latest)]
    store.execute_each("REPLACE INTO grouping VALUES (?, ?, ?, ?)", rows)
    store.set_fact("grouping_uses", uses)

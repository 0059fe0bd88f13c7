"""Alarming records into incidents, so that a scan is one alert. The clock is the records' own."""

from collections import OrderedDict
from dataclasses import dataclass

from fedids.times import DAY_S

QUIET_S = 3600  # An incident ends after so long without a record. One that goes on alerts again each day.
MOST_OPEN = 50_000
# Spoofed sources would each open an incident, so these many in so many seconds are gathered into a wider one.
_CROWDS = {"destination": (10, QUIET_S), "class": (100, 60)}

_Key = tuple[str, str, str]


@dataclass(slots=True)
class Incident:
    id: int
    first_s: float
    last_s: float
    flows: int
    name: str  # Its class.
    source: str  # Of its first record.
    destination: str
    severity: int
    grouped_by: str = "source"

    def key(self, grouped_by: str) -> _Key:
        return grouped_by, self.name, {"source": self.source, "destination": self.destination, "class": ""}[grouped_by]


class Incidents:
    def __init__(self, earlier: list[Incident], next_id: int) -> None:
        self.next_id = next_id
        self._open: OrderedDict[_Key, Incident] = OrderedDict()
        self._openings: OrderedDict[_Key, tuple[float, int]] = OrderedDict()
        for incident in earlier:
            self._enter(incident)

    def add(self, name: str, source: str, destination: str, time_s: float, severity: int = 3) -> Incident:
        """The incident that a record belongs to, which is new if this is its only one.

        A more serious record takes over with a new incident, so that a trickle of doubtful ones cannot hide it.
        """
        keys: list[_Key] = [("source", name, source), ("destination", name, destination), ("class", name, "")]
        for key in keys:
            found = self._open.get(key)
            if found and found.first_s - QUIET_S < time_s < min(found.last_s + QUIET_S, found.first_s + DAY_S):
                if key[0] == "class" and abs(time_s - found.first_s) > _CROWDS["class"][1]:
                    break  # The widest kind lasts only a minute, so that it cannot hide what comes later.
                if severity < found.severity:
                    return self._begin(
                        Incident(self.next_id, time_s, time_s, 1, name, source, destination, severity, key[0])
                    )
                found.flows += 1
                if time_s > found.last_s:
                    found.last_s = time_s
                self._open.move_to_end(key)
                return found
        incident = Incident(self.next_id, time_s, time_s, 1, name, source, destination, severity)
        crowded = (kind for kind, (most, _) in _CROWDS.items() if self._lately(incident, kind)[1] >= most)
        incident.grouped_by = next((kind for kind in crowded if destination or kind == "class"), "source")
        return self._begin(incident)

    def _begin(self, incident: Incident) -> Incident:
        self.next_id += 1
        self._enter(incident)
        return incident

    def _lately(self, incident: Incident, kind: str) -> tuple[float, int]:
        """Since when, and how many, incidents of its kind have lately been opened."""
        since_s, count = self._openings.get(incident.key(kind), (incident.first_s, 0))
        return (since_s, count) if abs(incident.first_s - since_s) < _CROWDS[kind][1] else (incident.first_s, 0)

    def _enter(self, incident: Incident) -> None:
        self._open[key := incident.key(incident.grouped_by)] = incident
        self._open.move_to_end(key)
        for kind in _CROWDS:
            since_s, count = self._lately(incident, kind)
            self._openings[key := incident.key(kind)] = since_s, count + 1
            self._openings.move_to_end(key)
        for table in (self._open, self._openings):
            while len(table) > MOST_OPEN:
                table.popitem(last=False)

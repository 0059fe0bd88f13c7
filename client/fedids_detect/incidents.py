"""Alarming records into incidents. docs/alerts.md gives the rules.

An incident begins as one kind of activity from one source to one destination and port. Where many such begin, the
rest share a wider incident, so that a scan or a spoofed flood makes few alerts. Whatever stands out from an incident
begins another. The result depends on nothing but the records and their order.
"""

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from fedids.times import DAY_S
from fedids_detect.clock import HOUR_S

QUIET_S = HOUR_S  # An incident ends after so long without a record. One that goes on alerts again each day.
_MOST_KEYS = 50_000
_MOST_CLOCKS = 3  # Sensors whose clocks disagree each have their own incident under one key.
_STOPPED_HOURS = 6  # A clock has stopped if the stream has gone through so many hours since it last advanced.
_FORGOTTEN_HOURS = 100

_SCALE_FACTOR = 10
_MINUTE_S = 60
_LONG_WINDOW_S = 600
_LEAST_SURGE = 50  # Records in a minute, or in the long window.
_LEAST_LARGE_BYTES = 100_000

_MOST_OUTLIERS = 3
_WATCHED_MEMBERS = 64
_BUSY_RECORDS = 10  # A host or port needs so many to leave a wide incident.
_HIT_HARD_S = 300
_EASY_BREAKOUTS = 10  # Each further one needs twice as many records as the last.

# A record's kind (its class and protocol), source, destination and port.
# In a wide incident's key, None stands for any.
Key = tuple[str, str | None, str | None, str | None]
ROLES = {1: "source", 2: "destination", 3: "port"}  # By their places in a key.
_SOURCE, _DESTINATION, _PORT = ROLES

# A key, and then: when it ended, `Times.hours`, its severity, and its bytes. A named tuple takes too long to make.
Record = tuple[str, str, str, str, float, int, int, float]


class Grouping(NamedTuple):
    name: str  # What an incident's records have in common, beside their kind.
    varying: tuple[int, ...] = ()  # The places in which they may differ, and by which a busy member is known.
    crowd: int = 0  # It is used once so many members have begun narrower incidents...
    within_s: float = HOUR_S  # ...in so many seconds.


_NARROWEST = Grouping("source, destination and port")
_SWEEP = Grouping("source and port", (_DESTINATION,), 3)
_WIDEST = Grouping("class", (_SOURCE, _DESTINATION), 100, _MINUTE_S)
_GROUPINGS = (
    _NARROWEST,
    Grouping("source and destination", (_PORT,), 3),
    _SWEEP,
    Grouping("source", (_DESTINATION, _PORT), 8),
    Grouping("destination and port", (_SOURCE,), 10),
    Grouping("destination", (_SOURCE, _PORT), 20),
    _WIDEST,
)


def _keys(kind: str, source: str, destination: str, port: str) -> tuple[Key, ...]:
    """One for each of the groupings."""
    return (
        (kind, source, destination, port),
        (kind, source, destination, None),
        (kind, source, None, port),
        (kind, source, None, None),
        (kind, None, destination, port),
        (kind, None, destination, None),
        (kind, None, None, None),
    )


@dataclass(slots=True)
class Pace:
    """Counts an incident's records in successive windows of time."""

    since_s: float
    flows_before: int = 0
    surge: int = _LEAST_SURGE  # So many records in a window begin a new incident.
    is_settling: bool = True  # In its first window, which only shows what is usual.

    def restart(self, time_s: float, flows: int) -> None:
        if self.is_settling:
            self.surge = max(self.surge, _SCALE_FACTOR * (flows - self.flows_before))
        self.since_s = time_s
        self.flows_before = flows
        self.is_settling = False

    def is_surging(self, flows: int) -> bool:
        return flows - self.flows_before >= self.surge and not self.is_settling


@dataclass(slots=True)
class Incident:
    id: int
    grouped_by: str
    first_s: float
    last_s: float
    last_hour: int  # The stream's, when `last_s` last advanced.
    severity: int
    large_bytes: float  # A record of this size stands out.
    minute: Pace
    long_window: Pace
    flows: int = 1
    outliers: int = 0
    breakouts: int = 0
    # For each watched host or port: its records, and the incident's records and the time when it came.
    members: dict[str, tuple[int, int, float]] = field(default_factory=dict)
    follows: int | None = None  # The incident that it grew out of, and why.
    because: str | None = None
    takes_over: tuple[str, str | int] | None = None  # Which of that one's records were already this activity.

    def is_open(self, time_s: float, hour: int) -> bool:
        if time_s <= self.last_s:
            return time_s > self.first_s - QUIET_S and hour - self.last_hour <= _STOPPED_HOURS
        if time_s >= self.last_s + QUIET_S or time_s >= self.first_s + DAY_S:
            return False
        if self.grouped_by == _WIDEST.name and time_s >= self.minute.since_s + _MINUTE_S:
            # The widest incident could hide anything, so it lasts only while each minute is crowded.
            return self.flows - self.minute.flows_before >= _WIDEST.crowd and time_s < self.last_s + _MINUTE_S
        return True

    def surge_at(self, time_s: float) -> Pace | None:
        """Move its windows to this time, in either direction. Returns the one that has too many records, if any."""
        if abs(time_s - self.minute.since_s) >= _MINUTE_S:
            if self.long_window.is_surging(self.flows):
                return self.long_window
            self.minute.restart(time_s, self.flows)
            if abs(time_s - self.long_window.since_s) >= _LONG_WINDOW_S:
                self.long_window.restart(time_s, self.flows)
        return self.minute if self.minute.is_surging(self.flows) else None

    def loses(self, member: str, time_s: float) -> bool:
        """Count a record of this host or port. True if it stands out enough for an incident of its own."""
        if member not in self.members:
            if len(self.members) >= _WATCHED_MEMBERS:
                self.members.clear()
            self.members[member] = 1, self.flows, time_s
            return False
        flows, flows_before, since_s = self.members[member]
        flows += 1
        if flows < _BUSY_RECORDS << max(0, self.breakouts + 1 - _EASY_BREAKOUTS):
            self.members[member] = flows, flows_before, since_s
            return False
        del self.members[member]
        is_most_of_it = 2 * flows > self.flows - flows_before
        # A live alert goes out before the later victims are known, so each that is hit hard gets its own.
        is_hit_hard = self.grouped_by == _SWEEP.name and abs(time_s - since_s) < _HIT_HARD_S
        self.breakouts += is_most_of_it or is_hit_hard
        return is_most_of_it or is_hit_hard


@dataclass(slots=True)
class Crowd:
    """The members of a wide grouping that have lately begun narrower incidents."""

    since_s: float
    last_hour: int
    members: list[str]


Entry = TypeVar("Entry", Incident, Crowd)


class Recent(Generic[Entry]):
    """The entries of the keys that were last used, and which keys have changed since they were stored."""

    def __init__(self, *, is_stored: bool) -> None:
        self.entries: OrderedDict[Key, list[Entry]] = OrderedDict()
        self.changed: set[Key] = set()
        self._is_stored = is_stored

    def use(self, key: Key) -> None:
        self.entries.move_to_end(key)
        if self._is_stored:
            self.changed.add(key)

    def add(self, key: Key, entry: Entry) -> None:
        self.entries[key] = [entry, *self.entries.get(key, ())][:_MOST_CLOCKS]
        self.use(key)
        while len(self.entries) > _MOST_KEYS or self._oldest_hour() < entry.last_hour - _FORGOTTEN_HOURS:
            forgotten, _ = self.entries.popitem(last=False)
            if self._is_stored:
                self.changed.add(forgotten)

    def _oldest_hour(self) -> int:
        return max(entry.last_hour for entry in next(iter(self.entries.values())))


class Incidents:
    def __init__(self, next_id: int = 1, *, is_stored: bool = False) -> None:
        self.next_id = next_id
        self.open = Recent[Incident](is_stored=is_stored)
        self.crowds = Recent[Crowd](is_stored=is_stored)

    def add(self, record: Record) -> Incident:
        """The incident that a record belongs to, which is new if this is its only one."""
        kind, source, destination, port, time_s, hour, _, _ = record
        keys = _keys(kind, source, destination, port)
        entries = self.open.entries
        for level, key in enumerate(keys):
            if key in entries:
                for incident in entries[key]:
                    if incident.is_open(time_s, hour):
                        self.open.use(key)
                        return self._add_to(incident, level, keys, record)
        crowded = [level for level in range(1, len(keys)) if self._joins_a_crowd(level, keys[level], record)]
        return self._begin(max(crowded, default=0), keys, record)

    def _add_to(self, incident: Incident, level: int, keys: tuple[Key, ...], record: Record) -> Incident:
        _, _, _, _, time_s, hour, severity, ip_bytes = record
        if severity < incident.severity or ip_bytes >= incident.large_bytes:
            because = "severity" if severity < incident.severity else "size"
            # Apart from the wide incident if possible, so that its alert covers nothing else.
            if level and incident.outliers < _MOST_OUTLIERS:
                incident.outliers += 1
                return self._follow(incident, because, 0, keys, record)
            return self._replace(incident, because, level, keys, record)
        if pace := incident.surge_at(time_s):
            return self._replace_for_surge(incident, pace, level, keys, record)
        for place in _GROUPINGS[level].varying:
            member = str(record[place])
            if member and incident.loses(member, time_s):
                return self._break_out(incident, place, level, keys, record)
        incident.flows += 1
        if time_s > incident.last_s:
            incident.last_s = time_s
            incident.last_hour = hour
        return incident

    def _break_out(self, wide: Incident, place: int, level: int, keys: tuple[Key, ...], record: Record) -> Incident:
        narrower = (*keys[level][:place], record[place], *keys[level][place + 1 :])
        incident = self._follow(wide, "persistence", keys.index(narrower), keys, record)
        incident.takes_over = ROLES[place], str(record[place])
        incident.minute.is_settling = True
        incident.large_bytes = wide.large_bytes
        incident.breakouts = wide.breakouts + _EASY_BREAKOUTS  # Or every host of a scan would report its own ports.
        return incident

    def _replace_for_surge(
        self, earlier: Incident, pace: Pace, level: int, keys: tuple[Key, ...], record: Record
    ) -> Incident:
        incident = self._replace(earlier, "rate", level, keys, record)
        incident.minute.is_settling = True
        (incident.minute if pace is earlier.minute else incident.long_window).surge *= _SCALE_FACTOR
        if pace.flows_before:
            incident.takes_over = "after", pace.flows_before
        return incident

    def _replace(self, earlier: Incident, because: str, level: int, keys: tuple[Key, ...], record: Record) -> Incident:
        """The new incident keeps the earlier one's limits, or two sorts of record would take turns at alerting."""
        self.open.entries[keys[level]].remove(earlier)
        incident = self._follow(earlier, because, level, keys, record)
        incident.large_bytes = max(incident.large_bytes, earlier.large_bytes)
        incident.minute.surge = earlier.minute.surge
        incident.minute.is_settling = earlier.minute.is_settling
        incident.long_window.surge = earlier.long_window.surge
        incident.outliers = earlier.outliers
        incident.breakouts = earlier.breakouts
        return incident

    def _follow(self, earlier: Incident, because: str, level: int, keys: tuple[Key, ...], record: Record) -> Incident:
        incident = self._begin(level, keys, record)
        incident.follows = earlier.id
        incident.because = because
        incident.severity = min(incident.severity, earlier.severity)
        return incident

    def _begin(self, level: int, keys: tuple[Key, ...], record: Record) -> Incident:
        _, _, _, _, time_s, hour, severity, ip_bytes = record
        incident = Incident(
            id=self.next_id,
            grouped_by=_GROUPINGS[level].name,
            first_s=time_s,
            last_s=time_s,
            last_hour=hour,
            severity=severity,
            large_bytes=max(_LEAST_LARGE_BYTES, _SCALE_FACTOR * ip_bytes),
            # A first alert tells of one record, so a burst must be told even in the first minute. A wide one says it.
            minute=Pace(time_s, is_settling=level > 0),
            long_window=Pace(time_s),
        )
        self.next_id += 1
        self.open.add(keys[level], incident)
        return incident

    def _joins_a_crowd(self, level: int, key: Key, record: Record) -> bool:
        """Count a record that begins an incident. True if enough other members have lately done so."""
        _, source, destination, port, time_s, hour, _, _ = record
        grouping = _GROUPINGS[level]
        if key[_SOURCE] is None and key[_DESTINATION] == "":  # The sources of a table share no destination.
            return False
        member = source if key[_SOURCE] is None else f"{destination} {port}"
        for crowd in self.crowds.entries.get(key, ()):
            if abs(time_s - crowd.since_s) < grouping.within_s and hour - crowd.last_hour <= _STOPPED_HOURS:
                self.crowds.use(key)
                if member in crowd.members:
                    return False
                if len(crowd.members) >= grouping.crowd:
                    return True
                crowd.members.append(member)
                return False
        self.crowds.add(key, Crowd(time_s, hour, [member]))
        return False

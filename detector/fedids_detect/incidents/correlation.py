"""Alarming records into incidents. docs/alerts.md gives the rules.

An incident begins as one kind of activity from one source to one destination and port. Where many such begin, the
rest share a wider incident, so that a scan or a spoofed flood makes few alerts. Whatever stands out from an incident
begins another. The result depends on nothing but the records and their order.
"""

from dataclasses import dataclass, field

from fedids.parsing.times import DAY_S
from fedids_detect.clock import HOUR_S
from fedids_detect.incidents.groupings import (
    DESTINATION,
    GROUPINGS,
    HOUR,
    ROLES,
    SCAN_LEVEL,
    SOURCE,
    SWEEP_LEVEL,
    TIME,
    VARYING,
    WIDEST,
    WIDEST_LEVEL,
    Key,
    Record,
    keys_of,
)
from fedids_detect.incidents.lru_table import LruTable

_QUIET_S = HOUR_S  # An incident ends after so long without a record. One that goes on alerts again each day.
_STOPPED_HOURS = 6  # A clock has stopped if the stream has gone through so many hours since it last advanced.

_SCALE_FACTOR = 10
_MINUTE_S = 60
_LONG_WINDOW_S = 600
_MIN_SURGE = 50  # Records in a minute, or in the long window.
_MIN_LARGE_BYTES = 100_000

_MAX_OUTLIERS = 1
_WATCHED_MEMBERS = 64
_BUSY_RECORDS = 10  # A host or port needs so many to leave a wide incident.
_HIT_HARD_S = 300
_EASY_BREAKOUTS = 10  # Each further one needs twice as many records as the last.


@dataclass(slots=True)
class Pace:
    """Counts an incident's records in successive windows of time."""

    since_s: float
    flows_before: int = 0
    surge: int = _MIN_SURGE  # So many records in a window begin a new incident.
    is_settling: bool = True  # In its first window, which only shows what is usual.

    def restart(self, time_s: float, flows: int) -> None:
        if self.is_settling:
            self.surge = max(self.surge, _SCALE_FACTOR * (flows - self.flows_before))
        self.since_s = time_s
        self.flows_before = flows
        self.is_settling = False

    def is_surging(self, flows: int) -> bool:
        return not self.is_settling and flows - self.flows_before >= self.surge


@dataclass(slots=True)
class Incident:
    id: int
    level: int  # Its grouping's.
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

    @property
    def grouped_by(self) -> str:
        return GROUPINGS[self.level].name

    def is_open(self, time_s: float, hour: int) -> bool:
        if time_s <= self.last_s:
            return time_s > self.first_s - _QUIET_S and hour - self.last_hour <= _STOPPED_HOURS
        if time_s >= self.last_s + _QUIET_S or time_s >= self.first_s + DAY_S:
            return False
        if self.level == WIDEST_LEVEL and time_s >= self.minute.since_s + _MINUTE_S:
            # The widest incident could hide anything, so it lasts only while each minute is crowded.
            return self.flows - self.minute.flows_before >= WIDEST.crowd and time_s < self.last_s + _MINUTE_S
        return True

    def begin_a_minute(self, time_s: float) -> None:
        """The time may have gone in either direction, so a record from the future holds nothing up."""
        self.minute.restart(time_s, self.flows)
        if abs(time_s - self.long_window.since_s) >= _LONG_WINDOW_S:
            self.long_window.restart(time_s, self.flows)

    def loses(self, member: str, time_s: float) -> bool:
        """Count a record of this host or port. True if it stands out enough for an incident of its own."""
        if member not in self.members:
            if not member:  # A port that the protocol lacks, or a host that the table lacks.
                return False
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
        is_hit_hard = self.level == SWEEP_LEVEL and abs(time_s - since_s) < _HIT_HARD_S
        self.breakouts += is_most_of_it or is_hit_hard
        return is_most_of_it or is_hit_hard


@dataclass(slots=True)
class Crowd:
    """The members of a wide grouping that have lately begun narrower incidents."""

    since_s: float
    last_hour: int
    members: list[str]


class Incidents:
    def __init__(self, next_id: int = 1, *, is_stored: bool = False) -> None:
        self.next_id = next_id
        self.open = LruTable[Incident](is_stored=is_stored)
        self.crowds = LruTable[Crowd](is_stored=is_stored)

    def add(self, record: Record) -> Incident:
        """The incident that a record belongs to, which is new if this is its only one.

        This runs for every record of a flood, so the usual case calls as few functions as it can.
        """
        kind, source, destination, port, time_s, hour, severity, ip_bytes = record
        entries = self.open.entries
        narrowest = (kind, source, destination, port)
        incident = entries[narrowest][0] if narrowest in entries else None
        if incident and 0 <= time_s - incident.minute.since_s < _MINUTE_S and hour == incident.last_hour:
            key: Key = narrowest
        elif found := self._find(record):
            key, incident = found
        else:
            return self._begin(self._level_for(record), record)
        if severity < incident.severity and 0 < incident.level < SCAN_LEVEL:
            key, incident = self._scan_as_serious(record) or (key, incident)
        if key != self.open.latest:
            self.open.use(key)

        if severity < incident.severity or ip_bytes >= incident.large_bytes:
            return self._set_apart(incident, record)
        minute = incident.minute
        if not -_MINUTE_S < time_s - minute.since_s < _MINUTE_S:
            if incident.long_window.is_surging(incident.flows):
                return self._replace_for_surge(incident, incident.long_window, record)
            incident.begin_a_minute(time_s)
        elif not minute.is_settling and minute.is_surging(incident.flows):
            return self._replace_for_surge(incident, minute, record)
        for place in VARYING[incident.level]:
            if incident.loses(str(record[place]), time_s):
                return self._break_out(incident, place, record)

        incident.flows += 1
        if time_s > incident.last_s:
            incident.last_s = time_s
            incident.last_hour = hour
        return incident

    def _find(self, record: Record) -> tuple[Key, Incident] | None:
        """The narrowest open incident that the record fits."""
        entries = self.open.entries
        for key in keys_of(record):
            if key in entries:
                for incident in entries[key]:
                    if incident.is_open(record[TIME], record[HOUR]):
                        return key, incident
        return None

    def _scan_as_serious(self, record: Record) -> tuple[Key, Incident] | None:
        """Once a source's scan has alerted at a severity, each port or host within it need not do so again."""
        *_, severity, _ = record
        key = keys_of(record)[SCAN_LEVEL]
        for scan in self.open.entries.get(key, ()):
            if scan.severity <= severity and scan.is_open(record[TIME], record[HOUR]):
                return key, scan
        return None

    def _level_for(self, record: Record) -> int:
        """For a new incident: the widest grouping that is crowded."""
        keys = keys_of(record)
        crowded = [level for level in range(1, len(keys)) if self._joins_a_crowd(level, keys[level], record)]
        return max(crowded, default=0)

    def _set_apart(self, earlier: Incident, record: Record) -> Incident:
        """For a more serious or much larger record. Where possible, its alert covers nothing but its own hosts."""
        *_, severity, _ = record
        because = "severity" if severity < earlier.severity else "size"
        if earlier.level and earlier.outliers < _MAX_OUTLIERS:
            earlier.outliers += 1
            return self._follow(earlier, because, 0, record)
        return self._replace(earlier, because, record)

    def _break_out(self, wide: Incident, place: int, record: Record) -> Incident:
        keys = keys_of(record)
        narrower = (*keys[wide.level][:place], record[place], *keys[wide.level][place + 1 :])
        incident = self._follow(wide, "persistence", keys.index(narrower), record)
        incident.takes_over = ROLES[place], str(record[place])
        incident.minute.is_settling = True
        incident.large_bytes = wide.large_bytes
        incident.breakouts = wide.breakouts + _EASY_BREAKOUTS  # Or every host of a scan would report its own ports.
        return incident

    def _replace_for_surge(self, earlier: Incident, pace: Pace, record: Record) -> Incident:
        incident = self._replace(earlier, "rate", record)
        incident.minute.is_settling = True
        (incident.minute if pace is earlier.minute else incident.long_window).surge *= _SCALE_FACTOR
        if pace.flows_before:
            incident.takes_over = "after", pace.flows_before
        return incident

    def _replace(self, earlier: Incident, because: str, record: Record) -> Incident:
        """The new incident keeps the earlier one's limits, or two sorts of record would take turns at alerting."""
        self.open.entries[keys_of(record)[earlier.level]].remove(earlier)
        incident = self._follow(earlier, because, earlier.level, record)
        incident.large_bytes = max(incident.large_bytes, earlier.large_bytes)
        incident.minute.surge = earlier.minute.surge
        incident.minute.is_settling |= earlier.minute.is_settling
        incident.long_window.surge = earlier.long_window.surge
        incident.outliers = earlier.outliers
        incident.breakouts = earlier.breakouts
        return incident

    def _follow(self, earlier: Incident, because: str, level: int, record: Record) -> Incident:
        incident = self._begin(level, record)
        incident.follows = earlier.id
        incident.because = because
        incident.severity = min(incident.severity, earlier.severity)
        return incident

    def _begin(self, level: int, record: Record) -> Incident:
        _, _, _, _, time_s, hour, severity, ip_bytes = record
        incident = Incident(
            id=self.next_id,
            level=level,
            first_s=time_s,
            last_s=time_s,
            last_hour=hour,
            severity=severity,
            large_bytes=max(_MIN_LARGE_BYTES, _SCALE_FACTOR * ip_bytes),
            # Live, an alert tells of one record. If it does not yet look serious, a burst right after it is news.
            minute=Pace(time_s, is_settling=level > 0 or severity == 1),
            long_window=Pace(time_s),
        )
        self.next_id += 1
        self.open.add(keys_of(record)[level], incident)
        return incident

    def _joins_a_crowd(self, level: int, key: Key, record: Record) -> bool:
        """Count a record that begins an incident. True if enough other members have lately done so."""
        kind, source, destination, port, time_s, hour, _, _ = record
        grouping = GROUPINGS[level]
        if key[SOURCE] is None and key[DESTINATION] == "":  # The sources of a table share no destination.
            return False
        member = source
        if key[SOURCE] is not None:
            member = f"{destination} {port}"
            # The records of one scan often get several classes, and each must not begin with a crowd of its own.
            key = (kind.partition(" ")[0], *key[1:])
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

"""What the records of one incident may have in common."""

from typing import Final, NamedTuple

from fedids_detect.clock import HOUR_S

# A record's kind (its protocol, a space and its class), source, destination and port.
# In a wide incident's key, None stands for any.
Key = tuple[str, str | None, str | None, str | None]
ROLES = {1: "source", 2: "destination", 3: "port"}  # By their places in a key.
SOURCE, DESTINATION, PORT = ROLES

# A key, and then: when it ended, `Times.hours`, its severity, and its bytes. A named tuple takes too long to make.
Record = tuple[str, str, str, str, float, int, int, float]
TIME: Final = 4
HOUR: Final = 5


class Grouping(NamedTuple):
    name: str  # What an incident's records have in common, beside their kind.
    varying: tuple[int, ...] = ()  # The places in which they may differ, and by which a busy member is known.
    crowd: int = 0  # It is used once so many members have begun narrower incidents...
    within_s: float = HOUR_S  # ...in so many seconds.


_SWEEP = Grouping("source and port", (DESTINATION,), 3)
_SCAN = Grouping("source", (DESTINATION, PORT), 8)
WIDEST = Grouping("class", (SOURCE, DESTINATION), 100, 60)
GROUPINGS = (  # A place in this list is a level, from 0 for the narrowest.
    Grouping("source, destination and port"),
    Grouping("source and destination", (PORT,), 3),
    _SWEEP,
    _SCAN,
    Grouping("destination and port", (SOURCE,), 10),
    Grouping("destination", (SOURCE, PORT), 20),
    WIDEST,
)
VARYING = [grouping.varying for grouping in GROUPINGS]
SWEEP_LEVEL, SCAN_LEVEL, WIDEST_LEVEL = map(GROUPINGS.index, (_SWEEP, _SCAN, WIDEST))


def keys_of(record: Record) -> tuple[Key, ...]:
    """One for each of the groupings."""
    kind, source, destination, port, _, _, _, _ = record
    return (
        (kind, source, destination, port),
        (kind, source, destination, None),
        (kind, source, None, port),
        (kind, source, None, None),
        (kind, None, destination, port),
        (kind, None, destination, None),
        (kind, None, None, None),
    )

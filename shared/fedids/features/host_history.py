"""Each host's most recent records, in a table of fixed size."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedids.types import Array

SLOTS = 1 << 16
_SLOTS_AT_A_TIME = 1 << 11


def slots_of(hosts: Array) -> Array:
    return (hosts.astype(np.int64) % SLOTS).astype(np.uint16)


@dataclass(frozen=True)
class Past:
    """`records[index[i]]` are the records that row i's host sent before it, oldest first, where `present[i]`."""

    records: Array  # (any, width)
    index: Array  # (rows, depth)
    present: Array  # (rows, depth)


@dataclass(frozen=True)
class _Arrival:
    """A batch's rows, slot by slot."""

    order: Array
    slots: Array  # Distinct.
    counts: Array  # Of each slot's rows.
    group: Array  # For each row in that order, its slot's position.
    rank: Array  # And how many rows of its slot come before it.

    @classmethod
    def of(cls, hosts: Array) -> "_Arrival":
        slot = slots_of(hosts)
        order = np.argsort(slot, kind="stable")
        is_first = np.diff(slot[order].astype(np.int32), prepend=-1) > 0
        first, group = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        rank = np.arange(len(hosts)) - first[group]
        return cls(order, slot[order[first]].astype(np.intp), np.diff(first, append=len(hosts)), group, rank)


class History:
    """Gives the same past for a row however the rows are cut into batches.

    Each slot is a ring. Hosts that share a slot shorten each other's past, but never see each other's records.
    """

    def __init__(self, depth: int, width: int, dtype: type) -> None:
        self._depth = depth
        self._hosts = np.zeros(SLOTS * depth)
        self._records: Array = np.zeros((SLOTS * depth, width), dtype)
        self._oldest = np.zeros(SLOTS, np.uint8)
        self.entered: list[tuple[Array, Array]] | None = None  # If a list, it gains what each batch left in the table.

    def advance(self, hosts: Array, records: Array) -> Past:
        """Remember these records, and return what came before each. `hosts` are identities above zero."""
        depth, arrival = self._depth, _Arrival.of(hosts)
        # One line: for each slot, the places of its stored records and then the numbers of its new ones.
        position: Array = np.empty(len(hosts), np.int32)
        position[arrival.order] = np.arange(len(hosts)) + (arrival.group + 1) * depth
        is_stored = np.ones(len(hosts) + len(arrival.slots) * depth, bool)
        is_stored[position] = False
        places = self._places(arrival.slots).ravel()
        line_hosts = np.empty(len(is_stored))
        line_hosts[is_stored], line_hosts[position] = self._hosts.take(places), hosts
        before: Array = position[:, None] + np.arange(-depth, 0, dtype=np.int32)
        present = line_hosts.take(before) == hosts[:, None]

        # Only the stored records that some row looks at are fetched: with many hosts, few are.
        is_wanted = np.zeros(len(is_stored), bool)
        is_wanted[before[present]] = True
        fetched = places[is_wanted[is_stored]]
        number = np.zeros(len(is_stored), np.int32)
        number[position] = np.arange(len(hosts))
        number[is_wanted & is_stored] = len(hosts) + np.arange(len(fetched))
        both = np.concatenate([records, self._records.take(fetched, axis=0)], dtype=self._records.dtype)
        self._enter(hosts, records, arrival)
        return Past(both, number.take(before), present)

    def remember(self, hosts: Array, records: Array) -> None:
        self._enter(hosts, records, _Arrival.of(hosts))

    def contents(self) -> Iterator[tuple[Array, Array]]:
        """Hosts and records that, remembered in this order, fill an empty table to the same effect."""
        for slots in np.arange(SLOTS).reshape(-1, _SLOTS_AT_A_TIME):
            places = self._places(slots).ravel()
            if len(places := places[self._hosts[places] > 0]):
                yield self._hosts[places], self._records[places]

    def _places(self, slots: Array) -> Array:
        """(slots, depth), oldest first."""
        turned = (np.arange(self._depth)[:, None] + np.arange(self._depth)) % self._depth
        return np.asarray(slots[:, None] * self._depth + turned.take(self._oldest[slots], axis=0))

    def _enter(self, hosts: Array, records: Array, arrival: _Arrival) -> None:
        lasts = arrival.rank >= arrival.counts[arrival.group] - self._depth
        rows, slot = arrival.order[lasts], arrival.slots[arrival.group[lasts]]
        places = slot * self._depth + (self._oldest[slot] + arrival.rank[lasts]) % self._depth
        self._hosts[places], self._records[places] = entering = hosts[rows], records[rows]
        self._oldest[arrival.slots] = (self._oldest[arrival.slots] + arrival.counts) % self._depth
        if self.entered is not None and len(rows):
            self.entered.append(entering)

"""Each host's most recent records, in a table of fixed size."""

from dataclasses import dataclass

import numpy as np

from fedids.base import Array

_SLOTS = 1 << 16


@dataclass(frozen=True)
class Past:
    """`records[index[i]]` are the records that row i's host sent before it, oldest first, where `present[i]`."""

    records: Array  # (any, width)
    index: Array  # (rows, depth)
    present: Array  # (rows, depth)


class History:
    """Gives the same past for a row however the rows are cut into batches.

    Hosts that share a slot shorten each other's past, but never see each other's records.
    """

    def __init__(self, depth: int, width: int, dtype: type) -> None:
        self._depth = depth
        self._hosts = np.zeros((_SLOTS, depth))
        self._records: Array = np.zeros((_SLOTS, depth, width), dtype)

    def advance(self, hosts: Array, records: Array) -> Past:
        """Remember these records, and return what came before each. `hosts` are identities above zero."""
        depth = self._depth
        slot = (hosts.astype(np.int64) % _SLOTS).astype(np.uint16)
        order = np.argsort(slot, kind="stable")
        slots, first, group = np.unique(slot[order], return_index=True, return_inverse=True)

        # One line: for each slot, its stored records and then its new ones.
        position = np.empty(len(hosts), np.int32)
        position[order] = np.arange(len(hosts)) + (group + 1) * depth
        stored = (first + np.arange(len(slots)) * depth)[:, None] + np.arange(depth)
        line_hosts = np.empty(len(hosts) + stored.size)
        line = np.empty((len(line_hosts), records.shape[1]), self._records.dtype)
        line_hosts[stored], line[stored] = self._hosts[slots], self._records[slots]
        line_hosts[position], line[position] = hosts, records

        newest = stored + np.bincount(group)[:, None]
        self._hosts[slots], self._records[slots] = line_hosts[newest], line[newest]
        index: Array = position[:, None] + np.arange(-depth, 0, dtype=np.int32)
        return Past(line, index, line_hosts[index] == hosts[:, None])

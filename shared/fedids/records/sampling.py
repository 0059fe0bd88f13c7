"""Any number of flows into a sample of bounded size, in one pass."""

import numpy as np
import pandas as pd

from fedids.features.host_history import SLOTS, slots_of
from fedids.features.schema import WINDOW
from fedids.records.concat import concat_records
from fedids.records.labels.labels import BENIGN_KEY
from fedids.records.records import Records
from fedids.types import Array

_RUN_ROWS = 128
_FIXED_MB, _MB_A_ROW = 800, 0.004  # What a training takes, mostly for each row's leaves.
_NO_LABEL = "\0"


def rows_within(memory_mb: float) -> int:
    return max(10_000, int((memory_mb - _FIXED_MB) / _MB_A_ROW))


class Sampler:
    """Each run of a host's flows draws a lot, and each class keeps the rows whose lots are below its own cut-off.

    Only large classes have a cut-off, so rare ones stay whole. The flows just before a kept one stay too, without
    their labels, so that a sequence model sees the past that it will see live.
    """

    def __init__(self, max_rows: int) -> None:
        self._max_rows, self.rows_seen = max_rows, 0
        self._flows_in_slot = np.zeros(SLOTS, np.int64)
        self._cutoffs: dict[str, float] = {}
        self._parts: list[tuple[Records, Array, Array]] = []  # With each row's slot and lot.

    def add(self, records: Records, hosts: Array) -> None:
        slots = slots_of(hosts)
        rank = pd.Series(slots).groupby(slots).cumcount().to_numpy() + self._flows_in_slot[slots]
        self._flows_in_slot += np.bincount(slots, minlength=SLOTS)
        sample_keys = pd.util.hash_array(rank // _RUN_ROWS * SLOTS + slots + 1) / 2.0**64
        self._parts.append(self._kept(records, slots, sample_keys))
        self.rows_seen += len(records)
        if sum(len(sample_keys) for _, _, sample_keys in self._parts) > 1.5 * self._max_rows:
            self.sample()

    def sample(self) -> Records:
        parts, slots, sample_keys = zip(*self._parts, strict=True)
        held, room = (concat_records(parts), np.concatenate(slots), np.concatenate(sample_keys)), float(self._max_rows)
        while len(held[0]) > self._max_rows:
            self._lower_cutoffs(held[0], held[2], room)
            held, room = self._kept(*held), 0.9 * room
        self._parts = [held]
        return held[0]

    def _lower_cutoffs(self, records: Records, sample_keys: Array, room: float) -> None:
        keys, index = _keys(records)
        members = {
            key: np.flatnonzero(np.isin(index, [at for at, k in enumerate(keys) if k == key])) for key in {*keys}
        }
        # Benign rows set the threshold, so they may fill as much as all attacks together.
        claims = {key: max(1, len(members) - 2) if key in (BENIGN_KEY, _NO_LABEL) else 1 for key in members}
        for key in sorted(members, key=lambda key: (len(members[key]) / claims[key], key)):
            quota = int(room * claims[key] / sum(claims.values()))
            if len(members[key]) > quota:
                self._cutoffs[key] = float(np.partition(sample_keys[members[key]], quota)[quota])
            room -= min(quota, len(members[key]))
            del claims[key]

    def _kept(self, records: Records, slots: Array, sample_keys: Array) -> tuple[Records, Array, Array]:
        if not self._cutoffs:
            return records, slots, sample_keys
        keys, index = _keys(records)
        is_drawn = sample_keys < np.array([*(self._cutoffs.get(key, 2.0) for key in keys), 0.0])[index]
        order = np.argsort(slots, kind="stable")
        drawn, ordered = is_drawn[order], slots[order]
        is_needed = drawn.copy()
        for step in range(1, WINDOW):
            is_needed[:-step] |= drawn[step:] & (ordered[step:] == ordered[:-step])
        rows = np.sort(order[is_needed])
        return records.without(~is_drawn).take(rows), slots[rows], sample_keys[rows]


def _keys(records: Records) -> tuple[list[str], Array]:
    """The classes, and each row's position among them, or -1 for a row that is only history."""
    keys = [*(label.key for label in records.labels.distinct), _NO_LABEL]
    return keys, np.where(records.is_unlabelled, len(keys) - 1, records.labels.index)

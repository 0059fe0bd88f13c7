"""A file's flows, read to the end, repaired and accounted for."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from fedids.errors import CutOffError
from fedids.flows import normalise, pairing
from fedids.flows.connections import Connections, Flaws
from fedids.flows.sensors import FLOW_TABLE, NFDUMP, recognise
from fedids.parsing import times
from fedids.readers.discovery import probe
from fedids.readers.flow_buffer import FlowBuffer, flaws_of
from fedids.readers.formats.base import Batch
from fedids.readers.table_files import LOG_FORMATS, read_batches, skipped_line_notes

_NOTES = {
    "garbled": "{:,} garbled lines were skipped.",
    "wrapped": "{:,} flows had a duration or a count of packets that had wrapped around, and were repaired.",
    "replies": "{:,} one-way records are replies, and were joined to their requests.",
    "sorted": "{:,} flows were out of order, and were put in the order of time.",
    "shuffled": "{:,} flows are shuffled, so they have no history.",
    "timeless": "{:,} flows have no time, so they have no history.",
    "merged": "{:,} flows came with their replies. If nfdump's -b or -B did that, leave it out: it loses flags.",
    "unanswered": "{:,} established connections have no reply among the records. Export both directions.",
    "cut_off": "It is cut off or still being written, and was read as far as it goes.",
}


@dataclass(frozen=True)
class FlowBatch:
    batch: Batch  # The file's own rows.
    connections: Connections
    is_shuffled: bool  # And was left so.

    def own_rows(self) -> pa.Table:
        """The row that opened each connection."""
        table, rows = self.batch.table, self.connections.opening_rows
        return table if np.array_equal(rows, np.arange(len(table))) else table.take(rows)


class FlowFile:
    def __init__(self, path: Path, *, sorts: bool = True, may_be_growing: bool = False) -> None:
        self._path, self._sorts, self._may_be_growing = path, sorts, may_be_growing
        self._counts = Counter[str]()
        self._about = pa.table({})

    @classmethod
    def for_training(cls, path: Path, *, may_be_growing: bool = False) -> Self:
        """A shuffled table is most often a sample of a dataset, and sorting cannot bring back the rest of its past."""
        return cls(path, sorts=probe(path).format in LOG_FORMATS, may_be_growing=may_be_growing)

    def parts(self) -> Iterator[FlowBatch]:
        gathering = FlowBuffer(sorts=self._sorts)
        try:
            for batch in read_batches(self._path, may_be_growing=self._may_be_growing):
                gathering.add([batch])
                if gathering.should_flush():
                    yield from map(self._part, gathering.take())
        except CutOffError:
            if not self._may_be_growing:
                raise
            self._counts["cut_off"] = 1
        yield from map(self._part, gathering.take())

    def notes(self) -> list[str]:
        """What was skipped or repaired."""
        repairs = [note.format(self._counts[key]) for key, note in _NOTES.items() if self._counts[key]]
        return skipped_line_notes(self._about) + repairs

    def _part(self, batch: Batch) -> FlowBatch:
        self._about, flaws = batch.table, flaws_of(batch.table)
        # Two halves of a log's lines can join into one that is no flow.
        read = normalise.readable_flows(batch.table, len(batch.table) // 100 if batch.format in LOG_FORMATS else 0)
        batch = batch.passing_over(read.is_bad)
        sensor = recognise(batch.table.column_names)
        if sensor is FLOW_TABLE and (name := sensor.columns(batch.table.column_names).get("start")):
            times.check_clock(batch.table[name], name)
        is_shuffled = flaws.is_shuffled and not self._sorts
        repairs = Flaws(flaws.is_one_way, flaws.is_shuffled and self._sorts)
        connections = Connections.from_flows(read.record, repairs, batch.table.column_names)
        self._counts.update(
            garbled=int(read.is_bad.sum()),
            wrapped=read.wrapped,
            replies=len(read.record) - len(connections.record),
            sorted=len(read.record) * repairs.is_shuffled,
            shuffled=len(read.record) * is_shuffled,
            timeless=int(np.isnan(read.record["start_s"].to_numpy()).sum()),
            merged=int(np.count_nonzero(read.record["packets_back"].to_numpy())) if sensor is NFDUMP else 0,
            unanswered=_count_half_seen(connections.record) if flaws.is_one_way else 0,
        )
        return FlowBatch(batch, connections, is_shuffled)


def _count_half_seen(record: pa.Table) -> int:
    flags_sent, packets_back = record["flags_sent"].to_numpy(), record["packets_back"].to_numpy()
    return int(pairing.lacks_its_reply(flags_sent, packets_back).sum())

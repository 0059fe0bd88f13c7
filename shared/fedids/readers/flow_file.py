"""Reading a whole file's flows, repairing them, and telling the user what was skipped or repaired."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from fedids.errors import CutOffError
from fedids.flows import normalise, pairing
from fedids.flows.connections import Connections, Flaws
from fedids.flows.sensors import Field, recognise
from fedids.parsing import times
from fedids.readers.file_info import FileInfo
from fedids.readers.flow_buffer import FlowBuffer, flaws_of
from fedids.readers.formats.base import Batch
from fedids.readers.probing import probe
from fedids.readers.table_files import read_batches
from fedids.readers.text_files import LOG_FORMATS, ROWS_FOR_A_TORN_LINE


class _Finding(Enum):
    """What is counted while a file is read. The value is the note for the user."""

    GARBLED = "{count:,} garbled lines were skipped."
    WRAPPED = "{count:,} flows had a duration or a count of packets that had wrapped around, and were repaired."
    REPLIES = "{count:,} one-way records are replies, and were joined to their requests."
    SORTED = "{count:,} flows were out of order, and were put in the order of time."
    SHUFFLED = "{count:,} flows are shuffled, so they have no history."
    WITHOUT_TIME = "{count:,} flows have no time, so they have no history."
    TWO_WAY = "{count:,} flows came with their replies. {two_way_advice}"
    UNANSWERED = "{count:,} established connections have no reply among the records. Export both directions."
    CUT_OFF = "It is cut off or still being written, and was read as far as it goes."


@dataclass(frozen=True)
class FlowBatch:
    """A part of a file.

    Attributes:
        batch: The file's own rows.
        connections: Their flows, after the repair.
        is_shuffled: Whether the flows are shuffled, and were left so.
    """

    batch: Batch
    connections: Connections
    is_shuffled: bool

    def own_rows(self) -> pa.Table:
        """For each connection, the file's row that opened it."""
        table = self.batch.table
        rows = self.connections.opening_rows
        is_unchanged = np.array_equal(rows, np.arange(len(table)))
        return table if is_unchanged else table.take(rows)


class FlowFile:
    """One file of flows, to be read once.

    Args:
        path: A sensor's log, or a table of flows.
        sorts: Whether to sort the flows if they are shuffled.
        may_be_growing: Whether a sensor may still be writing it, so that an early end is no error.
    """

    def __init__(self, path: Path, *, sorts: bool = True, may_be_growing: bool = False) -> None:
        self._path = path
        self._sorts = sorts
        self._may_be_growing = may_be_growing
        self._info = FileInfo(format="")
        self._counts = Counter[_Finding]()
        self._two_way_advice = ""

    @classmethod
    def for_training(cls, path: Path, *, may_be_growing: bool = False) -> Self:
        """Sort only a sensor's log.

        A shuffled table is most often a sample of a dataset, and sorting cannot bring back the flows in between.
        """
        return cls(path, sorts=probe(path).format in LOG_FORMATS, may_be_growing=may_be_growing)

    def parts(self) -> Iterator[FlowBatch]:
        """The file's flows in order, part by part.

        Raises:
            InputError: The file holds no flows, or too many that cannot be read.
        """
        buffer = FlowBuffer(sorts=self._sorts)
        try:
            for batch in read_batches(self._path, may_be_growing=self._may_be_growing):
                buffer.add([batch])
                if buffer.should_flush():
                    yield from map(self._repair, buffer.take())
        except CutOffError:
            if not self._may_be_growing:
                raise
            self._counts[_Finding.CUT_OFF] = 1
        yield from map(self._repair, buffer.take())

    def notes(self) -> list[str]:
        """Sentences for the user on what `parts` has skipped or repaired."""
        findings = [
            finding.value.format(count=self._counts[finding], two_way_advice=self._two_way_advice)
            for finding in _Finding
            if self._counts[finding]
        ]
        return self._info.notes() + findings

    def _repair(self, batch: Batch) -> FlowBatch:
        self._info = FileInfo.from_table(batch.table)
        flaws = flaws_of(batch.table)
        # Two halves of a log's lines can join into one that has all its fields, and is no flow.
        max_bad_rows = len(batch.table) // ROWS_FOR_A_TORN_LINE if batch.format in LOG_FORMATS else 0
        flows = normalise.readable_flows(batch.table, max_bad_rows)
        batch = batch.skip_rows(flows.is_bad)
        _check_table_clock(batch.table)

        repairs = flaws if self._sorts else replace(flaws, is_shuffled=False)
        connections = Connections.from_flows(flows.record, repairs, batch.table.column_names)
        self._count(batch.table, flows, connections, flaws)
        return FlowBatch(batch, connections, is_shuffled=flaws.is_shuffled and not self._sorts)

    def _count(self, table: pa.Table, flows: normalise.ReadFlows, connections: Connections, flaws: Flaws) -> None:
        counts = self._counts
        record = flows.record
        counts[_Finding.GARBLED] += int(flows.is_bad.sum())
        counts[_Finding.WRAPPED] += flows.wrapped
        counts[_Finding.REPLIES] += len(record) - len(connections.record)
        counts[_Finding.WITHOUT_TIME] += int(np.isnan(record["start_s"].to_numpy()).sum())
        if flaws.is_shuffled:
            counts[_Finding.SORTED if self._sorts else _Finding.SHUFFLED] += len(record)
        if flaws.is_one_way:
            flags_sent = connections.record["flags_sent"].to_numpy()
            packets_back = connections.record["packets_back"].to_numpy()
            counts[_Finding.UNANSWERED] += int(pairing.lacks_its_reply(flags_sent, packets_back).sum())
        sensor = recognise(table.column_names)
        if sensor and sensor.two_way_advice:
            self._two_way_advice = sensor.two_way_advice
            counts[_Finding.TWO_WAY] += int(np.count_nonzero(record["packets_back"].to_numpy()))


def _check_table_clock(table: pa.Table) -> None:
    """A table, unlike a sensor's log, may have had its times rewritten by a spreadsheet."""
    sensor = recognise(table.column_names)
    if sensor is None or sensor.is_log:
        return
    if name := sensor.columns(table.column_names).get(Field.START):
        times.check_clock(table[name], name)

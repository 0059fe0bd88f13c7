"""Flows that must be paired or sorted are held until they have all arrived. All other rows pass at once."""

import time
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

import numpy as np
import pyarrow as pa

from fedids.flows.connections import JUDGED_ROWS, Flaws, is_one_way
from fedids.limits import MAX_SORTED_FLOWS
from fedids.readers.formats import jsonl
from fedids.readers.formats.base import Batch
from fedids.readers.table_files import concatenated

PAUSE_S = 2.0  # After which an export is taken to be whole.
_LONGEST_S = 60.0
_ONE_WAY, _SHUFFLED = b"one_way", b"shuffled"  # In a table's metadata.


class FlowBuffer:
    """One for each input."""

    def __init__(self, *, sorts: bool = True) -> None:
        """Unless it `sorts`, shuffled flows are only marked."""
        self._sorts = sorts
        self._first_rows: list[pa.Table] = []
        self._flaws = Flaws()
        self._held: list[Batch] = []
        self._rows = 0
        self._first_s = self._last_s = 0.0

    def add(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            self._held.append(batch)
            if len(batch.table):
                self._last_s = time.monotonic()
                self._first_s = self._first_s if self._rows else self._last_s
                self._rows += len(batch.table)
                self._judge(batch.table)

    def should_flush(self) -> bool:
        """Whether to take the rows, however soon more may come."""
        return not (self._rows and self._holds) or self._rows >= MAX_SORTED_FLOWS

    def is_ready(self) -> bool:
        """Whether to take the rows of a live input."""
        now_s = time.monotonic()
        return self.should_flush() or now_s - self._last_s >= PAUSE_S or now_s - self._first_s >= _LONGEST_S

    def take(self) -> list[Batch]:
        batches, self._held, self._rows = self._held, [], 0
        if self._holds:
            full = groupby((batch for batch in batches if len(batch.table)), _layout)
            batches = [_joined(list(run)) for _, run in full] + [batch for batch in batches if not len(batch.table)]
        return [_marked(batch, self._flaws) for batch in batches] if self._flaws else batches

    @property
    def _holds(self) -> bool:
        return self._flaws.is_one_way or (self._flaws.is_shuffled and self._sorts)

    def _judge(self, table: pa.Table) -> None:
        if (wanted := JUDGED_ROWS - sum(map(len, self._first_rows))) > 0:
            first = concatenated([*self._first_rows, table.slice(0, wanted)])
            self._first_rows = [first.take(np.arange(len(first)))]  # A copy, which lets go of the whole block.
            self._flaws = Flaws.detect(first)


def flaws_of(table: pa.Table) -> Flaws:
    """For a table that `FlowBuffer.take` gave, or any other part of a stream."""
    about = table.schema.metadata or {}
    return Flaws(_ONE_WAY in about or is_one_way(table.column_names), _SHUFFLED in about)


def _layout(batch: Batch) -> tuple[str, ...]:
    return (batch.format,) if batch.format in jsonl.FORMATS else (batch.format, *batch.table.column_names)


def _joined(batches: list[Batch]) -> Batch:
    table = concatenated([batch.table for batch in batches])
    return Batch.concat(batches, table.replace_schema_metadata(batches[-1].table.schema.metadata))


def _marked(batch: Batch, flaws: Flaws) -> Batch:
    about = (batch.table.schema.metadata or {}) | {_ONE_WAY if flaws.is_one_way else _SHUFFLED: b"yes"}
    return replace(batch, table=batch.table.replace_schema_metadata(about))

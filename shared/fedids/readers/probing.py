"""Telling from a file's first rows whether it is a flow log, and when it begins."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fedids.errors import InputError
from fedids.flows import normalise
from fedids.flows.connections import Flaws, end_times_s
from fedids.flows.sensors import ARGUS, Sensor, recognise
from fedids.readers.table_files import read_batches
from fedids.types import UInt64Array

_PROBED_BYTES = 1 << 15
_DATASET_LABEL_COLUMNS = {"target", "traffic", "class", "attack", "attack_type", "attack_cat", "category"}
_LABEL_COLUMNS = {"label", *_DATASET_LABEL_COLUMNS}  # Argus's ra can write `label` itself.
_ENDPOINT_COLUMNS = ["source", "destination", "source_port", "destination_port"]


@dataclass(frozen=True)
class FileProbe:
    """What the first rows of a file show.

    Attributes:
        path: The file.
        format: The format's name for users.
        is_log: Whether it is a sensor's own output, and not a table.
        start_s: When it begins, in Unix seconds: the median time of the first flows' last packets, which one wrong
            clock cannot move. It is NaN if the file holds no flows.
        first_flow: The hash of its first flow, or None if it has no readable flows. It is the same in every form of
            one log: with tabs, as JSON, or compressed.
        has_labels: Whether its flows have a label column.
    """

    path: Path
    format: str
    is_log: bool
    start_s: float
    first_flow: int | None = None
    has_labels: bool = False


def probe(path: Path) -> FileProbe:
    """Read the first rows of a file.

    Raises:
        InputError: It is no table or log at all.
    """
    batch = next(read_batches(path, may_be_growing=True, block_bytes=_PROBED_BYTES))
    table = batch.table
    sensor = recognise(table.column_names)
    if sensor is None:
        return FileProbe(path, batch.format, is_log=False, start_s=math.nan)
    is_log = sensor.is_log and not _is_dataset(table, sensor)
    try:
        record = normalise.readable_flows(table, max_bad_rows=len(table) // 2).record
    except InputError:  # Whoever reads its flows reports that.
        return FileProbe(path, batch.format, is_log, start_s=path.stat().st_mtime)
    return FileProbe(
        path,
        batch.format,
        is_log,
        start_s=float(np.median(end_times_s(record))),
        first_flow=flow_hashes(record.slice(0, 1)).item(),
        has_labels=not _LABEL_COLUMNS.isdisjoint(table.column_names),
    )


def flow_hashes(record: pa.Table) -> UInt64Array:
    """A hash of each flow record's endpoints and start, of shape (rows,).

    The start counts in whole seconds, because the forms of one log differ in their precision.
    """
    keys = record.select(_ENDPOINT_COLUMNS).to_pandas()
    keys["start_s"] = np.floor(record["start_s"].to_numpy())
    return np.asarray(pd.util.hash_pandas_object(keys, index=False).to_numpy())


def _is_dataset(table: pa.Table, sensor: Sensor) -> bool:
    """A dataset that was made with Argus keeps its columns, gains a label that ra does not write, and is shuffled."""
    if sensor is not ARGUS or _DATASET_LABEL_COLUMNS.isdisjoint(table.column_names):
        return False
    return Flaws.detect(table).is_shuffled

"""The logs in a folder, oldest first."""

import math
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fedids.errors import InputError, listed
from fedids.flows import normalise
from fedids.flows.connections import Flaws
from fedids.flows.sensors import ARGUS, recognise
from fedids.parsing import times
from fedids.readers.formats import jsonl
from fedids.readers.table_files import read_batches
from fedids.types import Array

# Zeek's packages that report connections while they last. In JSON, only the name tells their logs from conn.log.
_OTHER_LOG = re.compile(r"(json_streaming_)?(conn_long|conn_bulk|conn_red|open_conn)\b")
_LABELS = {"label", "target", "traffic", "class", "attack", "attack_type", "attack_cat", "category"}
_COPIED_SHARE = 0.995  # One form of a log may lack a torn line, or round a time to the next second.
_MAX_REASONS = 5
_IDENTITY = ["source", "destination", "source_port", "destination_port"]


@dataclass(frozen=True)
class FileProbe:
    """What the first rows of a file show."""

    path: Path
    format: str
    is_log: bool
    start_s: float  # The middle time of their last packets, which one wrong clock cannot move.
    first_flow: str = ""  # The same in every form of one log: with tabs, as JSON, or packed.
    has_labels: bool = False


def files_in(folder: Path) -> list[Path]:
    """Links are followed, as Zeek's `current` is one, and each file is listed once."""
    files, seen = [], set()
    for parent, children, names in os.walk(folder, followlinks=True):
        children[:] = sorted(name for name in children if not name.startswith("."))
        if (real := os.path.realpath(parent)) in seen:
            children.clear()
            continue
        seen.add(real)
        files += [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
    return list({file.resolve(): file for file in reversed(files) if file.is_file()}.values())[::-1]


def is_named_as_other_log(path: Path) -> bool:
    return bool(_OTHER_LOG.match(path.name))


def probe(path: Path) -> FileProbe:
    batch = next(read_batches(path, may_be_growing=True, block_bytes=1 << 15))
    table, sensor = batch.table, recognise(batch.table.column_names)
    if sensor is None:
        return FileProbe(path, batch.format, False, math.nan)
    labels = _LABELS & set(table.column_names)
    # A dataset that was made with Argus keeps its columns, gains a label that ra does not write, and is shuffled.
    is_log = sensor.is_log and not (sensor is ARGUS and labels - {"label"} and Flaws.detect(table).is_shuffled)
    try:
        record = normalise.readable_flows(table, len(table) // 2).record
    except InputError:
        return FileProbe(path, batch.format, is_log, path.stat().st_mtime)
    time_s = float(np.median(record["start_s"].to_numpy() + record["duration_s"].to_numpy()))
    return FileProbe(path, batch.format, is_log, time_s, f"{flow_hashes(record.slice(0, 1))[0]:x}", bool(labels))


def logs_among(files: Iterable[Path], days: float) -> tuple[list[Path], list[str]]:
    """The flow logs of the last days, in order, or all tables if there are no logs. Also notes on the others."""
    probes, failures = _probes(files)
    notes = [f"Passed over {listed(names, 3)}: {why}." for why, names in failures.items()]
    if not (logs := sorted((found for found in probes if found.is_log), key=lambda found: found.start_s)):
        return [found.path for found in probes], notes
    if tables := [found.path.name for found in probes if found.first_flow and not found.is_log]:
        notes.append(f"Passed over {listed(tables, 3)}: it is a table of flows among a sensor's logs.")
    # A log from the future has a wrong clock, which must not make all the others look old.
    newest_s = max((found.start_s for found in logs if found.start_s < time.time() + times.DAY_S), default=-math.inf)
    recent = [found for found in logs if found.start_s >= newest_s - days * times.DAY_S]
    if older := len(logs) - len(recent):
        notes.append(f"{older:,} logs begin over {days:g} days before the newest, and are left out.")
    if copies := copies_among(recent):
        notes.append(f"Passed over {listed((path.name for path in copies), 3)}: it is a copy of another log.")
    return [found.path for found in recent if found.path not in copies], notes


def copies_among(logs: Iterable[FileProbe]) -> list[Path]:
    """The logs whose flows are all in another. Only those that begin alike are read."""
    alike = defaultdict(list)
    for found in logs:
        alike[found.first_flow].append(found)
    copies = []
    for group in (group for first_flow, group in alike.items() if first_flow and len(group) > 1):
        flows = {found.path: _all_identities(found.path) for found in group}
        best, *others = sorted(group, key=lambda found: (-len(flows[found.path]), not found.has_labels))
        copies += [found.path for found in others if _share_in(flows[found.path], flows[best.path]) >= _COPIED_SHARE]
    return copies


def _share_in(some: Array, others: Array) -> float:
    return int(np.isin(some, others).sum()) / max(1, len(some))


def _probes(files: Iterable[Path]) -> tuple[list[FileProbe], dict[str, list[str]]]:
    """Also the names of the other files, by why they cannot be used."""
    probes, failures = [], defaultdict[str, list[str]](list)
    for file in files:
        try:
            found = probe(file)
            if found.format == jsonl.ZEEK_JSON and is_named_as_other_log(file):
                raise InputError("it repeats the connections of Zeek's 'conn' log")
            probes.append(found)
        except (InputError, OSError) as error:
            reason = (error.strerror if isinstance(error, OSError) else None) or str(error)
            is_told = reason in failures or len(failures) < _MAX_REASONS
            failures[reason if is_told else "for other reasons"].append(file.name)
    return probes, failures


def _all_identities(path: Path) -> Array:
    found = [np.zeros(0, np.uint64)]
    with suppress(InputError):  # Whoever reads its flows reports that.
        for batch in read_batches(path, may_be_growing=True):
            found.append(flow_hashes(normalise.readable_flows(batch.table, len(batch.table)).record))
    return np.concatenate(found)


def flow_hashes(record: pa.Table) -> Array:
    """By whole seconds, because the forms of a log differ in their precision."""
    keys = record.select(_IDENTITY).to_pandas().assign(start_s=np.floor(record["start_s"].to_numpy()))
    return np.asarray(pd.util.hash_pandas_object(keys, index=False).to_numpy())

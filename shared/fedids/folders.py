"""The logs in a folder, oldest first."""

import math
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedids import sensors, times
from fedids.errors import BadRowsError, InputError
from fedids.readers import read_batches
from fedids.sensor_columns import recognise


@dataclass(frozen=True)
class Glimpse:
    """What the first rows of a file show."""

    path: Path
    format: str
    is_log: bool
    start_s: float  # Their middle time, which one wrong clock cannot move.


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


def glimpse(path: Path) -> Glimpse:
    table = next(read_batches(path, may_be_growing=True, block_bytes=1 << 15))
    sensor, start_s = recognise(table.column_names), math.nan
    if sensor:
        try:
            start_s = float(np.median(sensors.to_flows(table)["start_s"].to_numpy()))
        except BadRowsError:
            start_s = path.stat().st_mtime
    return Glimpse(path, table.schema.metadata[b"format"].decode(), bool(sensor and sensor.is_log), start_s)


def logs_among(files: Iterable[Path], days: float) -> tuple[list[Path], list[str]]:
    """The flow logs of the last days, in order, or all tables if there are no logs. Also notes on the others."""
    glimpses, failures = [], []
    for file in files:
        try:
            glimpses.append(glimpse(file))
        except (InputError, OSError) as error:
            failures.append(f"{file.name} ({error})")
    notes = [f"{len(failures):,} files could not be read, such as {failures[0]}." for _ in failures[:1]]
    if not (logs := sorted((found for found in glimpses if found.is_log), key=lambda found: found.start_s)):
        return [found.path for found in glimpses], notes
    newest_s = min(logs[-1].start_s, time.time())
    recent = [found.path for found in logs if found.start_s >= newest_s - days * times.DAY_S]
    if older := len(logs) - len(recent):
        notes.append(f"{older:,} logs begin over {days:g} days before the newest, and are left out.")
    return recent, notes

"""Choosing which files of a folder to read: its recent flow logs, oldest first and without copies."""

import math
import os
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedids.errors import InputError, listed
from fedids.flows import normalise
from fedids.flows.sensors.zeek import file_name_problem
from fedids.parsing.times import DAY_S
from fedids.readers.formats import jsonl
from fedids.readers.probing import FileProbe, flow_hashes, probe
from fedids.readers.table_files import read_batches
from fedids.types import UInt64Array

_MIN_COPIED_FRACTION = 0.995  # One form of a log may lack a torn line, or round a time to the next second.
_MAX_REASONS = 5
_MAX_NAMED_FILES = 3


class Selection(NamedTuple):
    """The files to read, in order, and sentences for the user on those that were passed over."""

    files: list[Path]
    notes: list[str]


def files_in(folder: Path) -> list[Path]:
    """The files in a folder and below it, but for hidden ones.

    Links are followed, since Zeek's `current` is one. A file that is reached by several paths is listed by the first.
    """
    visited_folders = set()
    files: dict[Path, Path] = {}  # By their real path.
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        real_parent = os.path.realpath(parent)
        if real_parent in visited_folders:
            subfolders.clear()
            continue
        visited_folders.add(real_parent)
        subfolders[:] = _visible(subfolders)
        for name in _visible(names):
            file = Path(parent, name)
            if file.is_file():
                files.setdefault(file.resolve(), file)
    return list(files.values())


def select_files(files: Iterable[Path], days: float) -> Selection:
    """The flow logs that begin within `days` of the newest, oldest first, or all tables if there are no logs."""
    notes: list[str] = []
    probes = _probe_usable(files, notes)
    logs = sorted((each for each in probes if each.is_log), key=lambda log: log.start_s)
    if not logs:
        return Selection([each.path for each in probes], notes)
    if flow_tables := [each.path for each in probes if each.first_flow is not None and not each.is_log]:
        notes.append(_passed_over(flow_tables, "it is a table of flows among a sensor's logs"))

    # A log from the future has a wrong clock, which must not make all the others look old.
    tomorrow_s = time.time() + DAY_S
    newest_s = max((log.start_s for log in logs if log.start_s < tomorrow_s), default=-math.inf)
    recent = [log for log in logs if log.start_s >= newest_s - days * DAY_S]
    if len(recent) < len(logs):
        notes.append(f"{len(logs) - len(recent):,} logs begin over {days:g} days before the newest, and are left out.")

    copies = _find_copies(recent)
    if copies:
        notes.append(_passed_over(copies, "it is a copy of another log"))
    return Selection([log.path for log in recent if log.path not in copies], notes)


def _visible(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith("."))


def _passed_over(files: list[Path], reason: str) -> str:
    return f"Passed over {listed((file.name for file in files), _MAX_NAMED_FILES)}: {reason}."


def _probe_usable(files: Iterable[Path], notes: list[str]) -> list[FileProbe]:
    """The files that cannot be used are added to `notes`, grouped by the reason."""
    probes = []
    unusable = defaultdict[str, list[Path]](list)
    for file in files:
        try:
            probes.append(_probe_unless_repeating(file))
        except (InputError, OSError) as error:
            reason = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
            if reason not in unusable and len(unusable) >= _MAX_REASONS:
                reason = "for other reasons"
            unusable[reason].append(file)
    notes += [_passed_over(group, reason) for reason, group in unusable.items()]
    return probes


def _probe_unless_repeating(file: Path) -> FileProbe:
    """In JSON, only the file's name may tell Zeek's conn log from those that repeat its connections."""
    found = probe(file)
    problem = file_name_problem(file.name)
    if problem and found.format == jsonl.ZEEK_JSON:
        raise InputError(problem)
    return found


def _find_copies(logs: Iterable[FileProbe]) -> list[Path]:
    """The logs whose flows are all in another. Only those that begin with the same flow are read and compared."""
    by_first_flow = defaultdict(list)
    for log in logs:
        if log.first_flow is not None:
            by_first_flow[log.first_flow].append(log)
    return [copy for group in by_first_flow.values() if len(group) > 1 for copy in _copies_in_group(group)]


def _copies_in_group(logs: list[FileProbe]) -> list[Path]:
    """The original is the longest log, and of equally long ones one with labels."""
    hashes = {log.path: _all_flow_hashes(log.path) for log in logs}
    original, *others = sorted(logs, key=lambda log: (-len(hashes[log.path]), not log.has_labels))
    copies = []
    for log in others:
        is_in_original = np.isin(hashes[log.path], hashes[original.path])
        if len(is_in_original) and is_in_original.mean() >= _MIN_COPIED_FRACTION:
            copies.append(log.path)
    return copies


def _all_flow_hashes(path: Path) -> UInt64Array:
    hashes = [np.zeros(0, np.uint64)]
    with suppress(InputError):  # Whoever reads its flows reports that.
        for batch in read_batches(path, may_be_growing=True):
            record = normalise.readable_flows(batch.table, max_bad_rows=len(batch.table)).record
            hashes.append(flow_hashes(record))
    return np.concatenate(hashes)

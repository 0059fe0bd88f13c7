"""The files of an input that are not scored: logs that cannot be read, which is a problem, and other files."""

import logging
import math
import re
import time
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fedids.errors import InputError, listed, printable
from fedids.flows.sensors.zeek import file_name_problem
from fedids.readers import binary, compression
from fedids.readers.decoder import Decoder
from fedids_detect.model_choice import ModelChoice
from fedids_detect.sources.base import SourceStatus, whole_lines, why_foreign
from fedids_detect.sources.tail.folder_scan import Entry
from fedids_detect.state.store import Store

_LOOK_BYTES = 4096
_RETRY_S = 30
_BESIDE_S = 3600
_SHOWN_FILES = 10
_MAX_KINDS = 100
_UNKNOWN_PACKINGS = (".7z", ".rar", ".tar", ".tgz", ".br", ".lz", ".lzma", ".lzo", ".sz", ".snappy", ".z")
_SHARED_SUFFIXES = ("", ".log", ".json", ".txt")  # Which files of many kinds have.

log = logging.getLogger("fedids")


@dataclass
class _Failure:
    reason: str
    counts_from_s: float  # Until then, the file may just be unfinished.
    retry_s: float = math.inf


class Unread:
    def __init__(self, store: Store, choice: ModelChoice) -> None:
        self._store, self._choice = store, choice
        self._failures: dict[Path, _Failure] = {}
        self._kinds = {(name, suffix) for name, suffix in store.fact("kinds_of_file", [])}  # Of those that were read.
        self._unjudged: list[tuple[Path, Entry, str]] = []
        self._unsaved: list[tuple[str, str, str]] = []
        self._needs = choice.model.columns_problem([])  # It names the columns, and so decides which files fit.
        if store.fact("passed_over_for") != self._needs:
            store.execute("DELETE FROM passed_over")
            store.set_fact("passed_over_for", self._needs)
        self._passed_over = dict(map(tuple, store.execute("SELECT path, signature FROM passed_over")))
        self._signatures = set(self._passed_over.values())
        self._looked: dict[Path, tuple[str, float]] = {}  # The inode of a file that was passed over, and when.
        self._has_told = False
        self._logged: set[str] = set()
        self._conn_written_s: dict[Path, float] = {}

    @property
    def passed_over_files(self) -> int:
        return len(self._passed_over)

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    @property
    def is_waiting(self) -> bool:
        return any(time.monotonic() < failure.counts_from_s for failure in self._failures.values())

    def was_passed_over(self, entry: Entry) -> bool:
        return entry.signature in self._signatures

    def was_just_passed_over(self, path: Path, entry: Entry) -> bool:
        """Another log that keeps growing need not be looked at each time."""
        inode, looked_s = self._looked.get(path, ("", 0.0))
        return inode == entry.inode and time.monotonic() - looked_s < _RETRY_S

    def why_plainly_other(self, path: Path, entry: Entry) -> str | None:
        """A quick test for Zeek's many other logs, which spares opening them in earnest."""
        if self._choice.model.input_spec.kind != "flows":
            return None
        if problem := file_name_problem(path.name):
            return problem
        if path.name.startswith("json_streaming_conn.") and self._lies_beside_conn(path, entry):
            return "it is a copy of conn.log"  # It is rotated more often, so their beginnings differ.
        lines = whole_lines(_beginning(path))[0]
        if not lines.startswith((b"#separator", b'{"ts":')) or _kind(path)[0] == "conn":
            return None
        decoder = Decoder(self._choice.model.columns_problem, rows_are_lines=True)
        return why_foreign(decoder, list(decoder.feed(lines, starts_file=True)))

    def was_read(self, path: Path) -> None:
        if len(self._kinds) < _MAX_KINDS:
            self._kinds.add(_kind(path))

    def is_foreign(self, path: Path, entry: Entry, reason: str) -> None:
        """The model cannot read it. Whether it should have is judged once the files beside it have been read."""
        self._unjudged.append((path, entry, reason))

    def has_failed(self, path: Path, reason: str, *, grace_s: float = 0, may_pass: bool = False) -> None:
        now_s = time.monotonic()
        self._failures[path] = _Failure(reason, now_s + grace_s, now_s + _RETRY_S if may_pass else math.inf)

    def has_opened(self, path: Path) -> None:
        self._failures.pop(path, None)

    def due_again(self) -> list[Path]:
        return [path for path, failure in self._failures.items() if time.monotonic() >= failure.retry_s]

    def settle(self, present: Container[Path], header: bytes) -> None:
        """After each look at the input. `header` is that of the latest log."""
        new_names = []
        for path, entry, reason in self._unjudged:
            if self._seems_a_log(path, reason, header):
                self.has_failed(path, reason)
            else:
                new_names += [] if printable(str(path)) in self._passed_over else [path.name]
                self._pass_over(path, entry, reason)
        self._unjudged = []
        if new_names and not self._has_told:
            log.info("Passed over %s, as no input for this model.", listed(new_names, 3))
            self._has_told = True
        self._failures = {path: failure for path, failure in self._failures.items() if path in present}
        logged, self._logged = self._logged, set(self.problems())
        for problem in sorted(self._logged - logged):
            log.warning("%s", problem)

    def problems(self) -> list[str]:
        return [f"{path}: {failure.reason}" for path, failure in self._counted().items()]

    def status(self) -> SourceStatus:
        return {"unreadable_files": self.problems()[:_SHOWN_FILES], "passed_over_files": self.passed_over_files}

    def forget_gone(self, present: Container[Path]) -> None:
        gone = {name for name in self._passed_over if Path(name) not in present}
        self._store.execute_each("DELETE FROM passed_over WHERE path = ?", [[name] for name in gone])
        self._passed_over = {name: signature for name, signature in self._passed_over.items() if name not in gone}
        self._signatures, self._looked = set(self._passed_over.values()), {}

    def save(self) -> None:
        self._store.execute_each("REPLACE INTO passed_over VALUES (?, ?, ?)", self._unsaved)
        self._store.set_fact("kinds_of_file", sorted(self._kinds))

    def confirm(self) -> None:
        self._unsaved = []

    def _lies_beside_conn(self, path: Path, entry: Entry) -> bool:
        """conn.log is missing for a moment after each rotation, so its last time is remembered."""
        with suppress(OSError):
            self._conn_written_s[path.parent] = path.with_name("conn.log").stat().st_mtime
        return abs(self._conn_written_s.get(path.parent, math.inf) - entry.written_s) < _BESIDE_S

    def _counted(self) -> dict[Path, _Failure]:
        return {path: failure for path, failure in self._failures.items() if time.monotonic() >= failure.counts_from_s}

    def _pass_over(self, path: Path, entry: Entry, reason: str) -> None:
        name = printable(str(path))
        self._signatures.discard(self._passed_over.get(name))
        self._signatures.add(entry.signature)
        self._passed_over[name] = entry.signature
        self._looked[path] = entry.inode, time.monotonic()
        self._unsaved.append((name, entry.signature, printable(reason)))

    def _seems_a_log(self, path: Path, reason: str, header: bytes) -> bool:
        """Whether it is named or laid out like the logs that are read, or is packed so that nobody can tell."""
        name, suffix = _kind(path)
        if suffix in _UNKNOWN_PACKINGS or binary.is_archive(_beginning(path)):
            return True
        kinds = self._kinds | ({("conn", ".log")} if self._choice.model.input_spec.kind == "flows" else set())
        if (name, suffix) in kinds:
            return True
        if suffix in _SHARED_SUFFIXES or suffix not in {known for _, known in kinds}:
            return False
        beginning = _beginning(path)
        columns = set(re.findall(rb"\w+", header.lower()))
        return b"\0" in beginning or 2 * len(columns & set(re.findall(rb"\w+", beginning.lower()))) > len(columns)


def _kind(path: Path) -> tuple[str, str]:
    """What the rotated copies of a log share, such as conn and .log."""
    name = path.name.lower()
    suffixes = [each for each in Path(name).suffixes if each not in compression.SUFFIXES and not each[1:].isdigit()]
    suffix = re.sub(r"[-_]\d.*", "", suffixes[-1]) if suffixes else ""
    return re.split(r"[.\d]", name)[0].rstrip("-_ "), suffix


def _beginning(path: Path) -> bytes:
    with suppress(InputError, OSError, *compression.DAMAGE_ERRORS), compression.open_decompressed(path) as stream:
        return stream.read(_LOOK_BYTES)
    return b""

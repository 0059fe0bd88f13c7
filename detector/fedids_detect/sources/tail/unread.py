"""Keeps account of the files of an input that are not scored.

A log that cannot be read is a failure, and is reported as a problem. Any other file that the model cannot read is
passed over, and is not opened again until it changes.
"""

import logging
import math
import time
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from fedids.errors import listed, printable
from fedids.readers import binary
from fedids_detect.model_choice import ModelChoice
from fedids_detect.sources.base import SourceStatus
from fedids_detect.sources.tail.file_kinds import FileKinds, read_prefix
from fedids_detect.sources.tail.folder_scan import FileStat
from fedids_detect.state.store import StateKey, Store

_RETRY_S = 30
_MAX_SHOWN_FAILURES = 10
_MAX_LOGGED_NAMES = 3
# The columns that the model needed when files were passed over. It is only compared, and if it differs, all those
# files are looked at again.
_PASSED_OVER_FOR = StateKey[str | None]("passed_over_for")

log = logging.getLogger("fedids")


class _Failure(NamedTuple):
    """Times are by the monotonic clock."""

    reason: str
    counts_from_s: float  # Until then, the file may just be unfinished.
    retry_s: float


class _ForeignFile(NamedTuple):
    path: Path
    stat: FileStat
    reason: str
    is_archive: bool  # By its content. Nobody can then tell whether it holds a log.


class _PassedOver(NamedTuple):
    """A row of the table `passed_over`."""

    path: str
    signature: str
    reason: str


class _LastLook(NamedTuple):
    inode: str
    monotonic_s: float


class UnreadFiles:
    """The failures and the files that were passed over."""

    def __init__(self, store: Store, choice: ModelChoice) -> None:
        self._store = store
        self._kinds = FileKinds(store, choice)
        self._failures: dict[Path, _Failure] = {}
        self._logged_problems: set[str] = set()
        self._foreign: list[_ForeignFile] = []  # Found in this scan, and not yet sorted into the two.

        needed_columns = choice.model.columns_problem([])
        if store.get(_PASSED_OVER_FOR) != needed_columns:
            store.execute("DELETE FROM passed_over")
            store.put(_PASSED_OVER_FOR, needed_columns)
        rows = store.execute("SELECT path, signature FROM passed_over")
        self._signature_by_path: dict[str, str] = {row["path"]: row["signature"] for row in rows}
        self._signatures = set(self._signature_by_path.values())
        self._last_looks: dict[Path, _LastLook] = {}
        self._unsaved: list[_PassedOver] = []
        self._has_logged_passing_over = False

    @property
    def passed_over_files(self) -> int:
        return len(self._signature_by_path)

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    @property
    def is_waiting(self) -> bool:
        """Whether some file that cannot be read may only be unfinished."""
        return any(time.monotonic() < failure.counts_from_s for failure in self._failures.values())

    def was_passed_over(self, stat: FileStat) -> bool:
        """Whether the file was passed over, under any name, and has not been written to since."""
        return stat.signature in self._signatures

    def was_just_passed_over(self, path: Path, stat: FileStat) -> bool:
        """Whether it is too soon to look again. Another kind of log that keeps growing is not opened at every scan."""
        last = self._last_looks.get(path)
        return last is not None and last.inode == stat.inode and time.monotonic() - last.monotonic_s < _RETRY_S

    def note_as_read(self, path: Path) -> None:
        """Learn from a file that had records what the input's logs are called."""
        self._kinds.note_as_read(path)

    def note_as_foreign(self, path: Path, stat: FileStat, reason: str) -> None:
        """Take a file whose content the model cannot read. `finish_scan` decides whether it should have."""
        self._foreign.append(_ForeignFile(path, stat, reason, is_archive=binary.is_archive(read_prefix(path))))

    def note_if_plainly_foreign(self, path: Path, stat: FileStat) -> bool:
        """As `note_as_foreign`, if a quick test shows the file to be another of Zeek's logs. Returns whether it did."""
        reason = self._kinds.other_zeek_log_reason(path, stat)
        if reason:
            self._foreign.append(_ForeignFile(path, stat, reason, is_archive=False))
        return bool(reason)

    def add_failure(self, path: Path, reason: str, *, grace_s: float = 0, is_retried: bool = False) -> None:
        """Record that a log cannot be read.

        Args:
            path: The log.
            reason: Why, in words for the user.
            grace_s: For how many seconds that does not count as a problem yet.
            is_retried: Whether to try again now and then, even if the file does not change.
        """
        now_s = time.monotonic()
        retry_s = now_s + _RETRY_S if is_retried else math.inf
        self._failures[path] = _Failure(reason, now_s + grace_s, retry_s)

    def clear_failure(self, path: Path) -> None:
        """Note that a file could be opened, whatever happened before."""
        self._failures.pop(path, None)

    def due_for_retry(self) -> list[Path]:
        """The failed logs that should now be tried again."""
        return [path for path, failure in self._failures.items() if time.monotonic() >= failure.retry_s]

    def finish_scan(self, present: Container[Path], latest_header: bytes) -> None:
        """Sort the foreign files, now that the logs beside them have been read, and log the new problems.

        Args:
            present: The files that the scan found. The failures of all others end.
            latest_header: That of the log that was last read.
        """
        self._sort_foreign_files(latest_header)
        self._failures = {path: failure for path, failure in self._failures.items() if path in present}
        problems = set(self.problems())
        for problem in sorted(problems - self._logged_problems):
            log.warning("%s", problem)
        self._logged_problems = problems

    def problems(self) -> list[str]:
        """A line for each failure whose time of grace is over."""
        now_s = time.monotonic()
        counted = {path: failure for path, failure in self._failures.items() if now_s >= failure.counts_from_s}
        return [f"{path}: {failure.reason}" for path, failure in counted.items()]

    def status(self) -> SourceStatus:
        """Their keys in `fedids status`."""
        return {"unreadable_files": self.problems()[:_MAX_SHOWN_FAILURES], "passed_over_files": self.passed_over_files}

    def forget_gone(self, present: Container[Path]) -> None:
        """Delete the files that were passed over and are no longer there, within the open transaction."""
        gone = [path for path in self._signature_by_path if Path(path) not in present]
        self._store.execute_each("DELETE FROM passed_over WHERE path = ?", [[path] for path in gone])
        for path in gone:
            del self._signature_by_path[path]
        self._signatures = set(self._signature_by_path.values())
        self._last_looks = {}

    def save(self) -> None:
        """Write the files that have newly been passed over."""
        self._store.execute_each("REPLACE INTO passed_over VALUES (?, ?, ?)", self._unsaved)
        self._kinds.save()

    def confirm(self) -> None:
        """Note that they are committed."""
        self._unsaved = []

    def _sort_foreign_files(self, latest_header: bytes) -> None:
        new_names = []
        for file in self._foreign:
            if file.is_archive or self._kinds.seems_a_log(file.path, latest_header):
                self.add_failure(file.path, file.reason)
                continue
            if printable(str(file.path)) not in self._signature_by_path:
                new_names.append(file.path.name)
            self._pass_over(file)
        self._foreign = []
        if new_names and not self._has_logged_passing_over:
            log.info("Passed over %s, as no input for this model.", listed(new_names, _MAX_LOGGED_NAMES))
            self._has_logged_passing_over = True

    def _pass_over(self, file: _ForeignFile) -> None:
        row = _PassedOver(printable(str(file.path)), file.stat.signature, printable(file.reason))
        if row.path in self._signature_by_path:
            self._signatures.discard(self._signature_by_path[row.path])
        self._signatures.add(row.signature)
        self._signature_by_path[row.path] = row.signature
        self._last_looks[file.path] = _LastLook(file.stat.inode, time.monotonic())
        self._unsaved.append(row)

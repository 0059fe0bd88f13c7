"""A file with its rotated copies, or a folder of logs, read once or followed."""

import logging
import math
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fedids import folders
from fedids.errors import InputError, naming
from fedids.readers import packed
from fedids.readers.lines import Batch, Complaint
from fedids_detect.sources.base import IDLE_S, Source, why_foreign
from fedids_detect.sources.positions import Position, Positions
from fedids_detect.sources.reading import Reading, TruncatedError, inode_of, signature_of
from fedids_detect.store import Store

_SCAN_S = 0.25
_QUIET_S = 5  # For which a rotated file stays open, as its writer may not have let go of it.
_RECENT_S = 3600
_LINES_TO_BE_SURE = 20
_MOST_OPEN = 200

log = logging.getLogger("fedids")


class Files(Source):
    def __init__(self, path: Path, store: Store, complaint: Complaint, *, follow: bool) -> None:
        self._path, self._store, self._complaint, self.is_live = path, store, complaint, follow
        self._positions, self._is_folder = Positions(store), path.is_dir()
        if not path.exists() and not (follow and self._positions.all):
            raise InputError(f"{path}: No such file or directory")
        self._seen = {position.seen for position in self._positions.all}
        self._foreign: set[tuple[Path, str]] = set()
        self._open: dict[str, Reading] = {}
        self._failures: dict[str, str] = {}  # By signature, so that one ends when its file changes or goes.
        self._moved: Position | None = None
        self._header = self._positions.all[-1].header if self._positions.all else b""
        self._since_s = store.fact("following_since_s") or time.time()
        self._is_starting, self._next_scan_s = True, 0.0

    def read(self) -> Iterator[list[Batch] | None]:
        while True:
            for reading in list(self._open.values()):
                yield from self._drain(reading)
            if time.monotonic() >= self._next_scan_s:
                yield from self._scan()
            if self._is_starting and self._is_folder and not self.is_live and not self._positions.all:
                raise InputError(f"{self._path}: it holds no file that this model can read")
            if not self.is_live:
                return
            yield [] if self._is_starting else None  # The first stores since when the file has been followed.
            self._is_starting = False
            time.sleep(IDLE_S)

    def save(self) -> None:
        if self._moved:
            self._positions.save(self._moved)
        if self.is_live and self._is_starting:
            self._store.set_fact("following_since_s", self._since_s)

    def _scan(self) -> Iterator[list[Batch]]:
        start_s, listed = time.monotonic(), self._listing()
        self._next_scan_s = start_s + max(_SCAN_S, 20 * (time.monotonic() - start_s))
        self._seen &= {signature_of(status) for status in listed.values()}
        self._foreign &= {(path, inode_of(status)) for path, status in listed.items()}
        self._failures = {signature: error for signature, error in self._failures.items() if signature in self._seen}
        live = {inode_of(status) for path, status in listed.items() if self._may_grow(path, status)}
        for reading in [each for each in self._open.values() if each.inode not in live]:
            yield from self._drain(reading, finish=start_s - reading.grew_s > _QUIET_S)
        changed = [
            path
            for path, status in listed.items()
            if status.st_size and signature_of(status) not in self._seen and inode_of(status) not in self._open
            if (path, inode_of(status)) not in self._foreign
        ]
        for path in sorted(changed, key=lambda path: (path == self._path, self._start_s(path, listed[path]))):
            try:
                with naming(path):
                    yield from self._begin(path, listed[path])
            except InputError as error:
                if self._is_starting and path == self._path:
                    raise
                if path.exists():
                    log.warning("%s", error)
                self._seen.add(signature_of(listed[path]))
                self._failures[signature_of(listed[path])] = str(error)
        self.problem = next(iter(self._failures.values()), None)

    def _begin(self, path: Path, status: os.stat_result) -> Iterator[list[Batch]]:
        try:
            reading = Reading(path, self._positions, self._complaint)
        except packed.DAMAGE as error:
            raise packed.damaged(error) from error
        is_new = not reading.position.offset
        is_stranger = not self._is_folder and path != self._path and not self._is_rotated(path, status)
        if reading.is_partial_copy or reading.inode in self._open or (is_new and is_stranger):
            self._seen.add(reading.signature)
            reading.close()
            return
        was_truncated = not self._is_starting or any(known.inode == reading.inode for known in self._positions.all)
        if is_new and not self._is_folder and was_truncated:
            reading.decoder.resume(self._header)  # A writer whose file was truncated does not repeat its header.
        self._open[reading.inode] = reading
        is_over = not self.is_live or (time.time() - status.st_mtime > _QUIET_S and not self._may_grow(path, status))
        try:
            yield from self._drain(reading, finish=is_over or not reading.can_grow or len(self._open) > _MOST_OPEN)
        except (InputError, *packed.DAMAGE) as error:
            self._close(reading)
            raise error if isinstance(error, InputError) else packed.damaged(error) from None

    def _drain(self, reading: Reading, *, finish: bool = False) -> Iterator[list[Batch]]:
        def everything() -> Iterator[list[Batch]]:
            yield from reading.batches()
            yield from [reading.last_batches()] if finish else ()

        try:
            for batches in everything():
                if not reading.position.id and self._is_foreign(reading, batches):
                    finish = True
                    break
                self._moved, self._header = reading.position, reading.decoder.header or self._header
                yield batches
        except TruncatedError:
            finish, self._next_scan_s = True, 0.0
        else:
            self._seen |= {reading.signature} if finish else set()
        if finish:
            self._close(reading)

    def _is_foreign(self, reading: Reading, batches: list[Batch]) -> bool:
        """A folder holds other logs too, such as Zeek's dns.log."""
        if not (reason := why_foreign(reading.decoder, batches)):
            return False
        if reading.path == self._path:
            if self._is_starting:
                raise InputError(reason)
            return False
        if sum(len(batch.rejected) for batch in batches) >= _LINES_TO_BE_SURE:
            self._foreign.add((reading.path, reading.inode))
        return True

    def _close(self, reading: Reading) -> None:
        self._open.pop(reading.inode).close()

    def _listing(self) -> dict[Path, os.stat_result]:
        if self._is_folder:
            paths = folders.files_in(self._path)
        else:
            stem, parent = self._path.name.partition(".")[0], self._path.parent
            kin = [path for path in parent.iterdir() if path.name.startswith(stem)] if self._has_kin(parent) else []
            paths = [*kin, self._path]
        listed: dict[Path, os.stat_result] = {}
        for path in paths:
            with suppress(OSError):  # It may be rotated away at any moment.
                listed |= {path: path.stat()} if path.is_file() else {}
        return listed

    def _has_kin(self, parent: Path) -> bool:
        return self.is_live and os.access(parent, os.R_OK)

    def _is_rotated(self, path: Path, status: os.stat_result) -> bool:
        """Whether it is named as a rotated copy, and was written to since the file was first followed."""
        name, stem, suffix = (re.escape(part) for part in (self._path.name, self._path.stem, self._path.suffix))
        pattern = rf"({name}[._-]\d[\d:T._+Z-]*|{stem}(\.\d|[_-]\d{{4}})[\d:T._+Z-]*{suffix})(\.gz)?"
        return bool(re.fullmatch(pattern, path.name)) and status.st_mtime >= self._since_s

    def _may_grow(self, path: Path, status: os.stat_result) -> bool:
        return path == self._path or (self._is_folder and time.time() - status.st_mtime < _RECENT_S)

    def _start_s(self, path: Path, status: os.stat_result) -> float:
        with suppress(InputError, OSError):
            if self._is_folder and not math.isnan(start_s := folders.glimpse(path).start_s):
                return start_s
        return status.st_mtime

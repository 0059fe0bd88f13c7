"""A file with its rotated copies, or a folder of logs, read once or followed."""

import math
import os
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from fedids.errors import InputError
from fedids.readers import compression, probing
from fedids.readers.formats.base import Batch
from fedids.storage.sqlite import StorageError
from fedids_detect.model_choice import ModelChoice
from fedids_detect.sources.base import IDLE_S, Source, SourceStatus, why_foreign
from fedids_detect.sources.tail.folder_scan import Entry
from fedids_detect.sources.tail.locations import LogLocations
from fedids_detect.sources.tail.open_log import OpenLog, TruncatedError
from fedids_detect.sources.tail.positions import Position, Positions
from fedids_detect.sources.tail.unfinished import Unfinished
from fedids_detect.sources.tail.unread import Unread
from fedids_detect.state.losses import Losses
from fedids_detect.state.store import Store
from fedids_detect.timing import Timing

_SCAN_SHARE = 0.1  # Of the time, at most.
_QUIET_S = 5  # For which a rotated file stays open, as its writer may not have let go of it.
_RECENT_S = 3600  # For which a file in a folder does.
_UNFINISHED_S = {True: 20, False: 3}  # For which a packed file may lie cut off, when following and in a replay.
_TIDY_S = 3600
_MAX_OPEN = 200
_COMPARED_BYTES = 1 << 16

Reads = Iterator[list[Batch] | None]


class FileSource(Source):
    def __init__(
        self, path: Path, store: Store, choice: ModelChoice, losses: Losses, timing: Timing, *, follow: bool
    ) -> None:
        self._path, self._store, self._choice, self._losses, self.is_live = path, store, choice, losses, follow
        self._timing = timing
        self._positions = Positions(store)
        if not path.exists() and not (follow and self._positions.by_id):
            raise InputError(f"{path}: No such file or directory")
        self._unread = Unread(store, choice)
        stored = self._stored_input()
        self._since_s: float = min(stored["since_s"], time.time())  # A clock that was ahead must not hide every copy.
        is_folder = path.is_dir() if path.exists() else stored.get("is_folder", False)
        has_copies = follow or "path" in stored  # A first replay reads only what it is given.
        self._place = LogLocations(path, is_folder=is_folder, since_s=self._since_s if has_copies else None)
        unfinished_ids = stored.get("unfinished", ()) if follow else ()
        self._unfinished = Unfinished(self._place, self._positions, losses, unfinished_ids, timing.missing_log_s)
        self._followed_id = 0  # The position of the file that has the input's name.
        self._waiting: dict[Path, Entry] = {}  # Files that have changed, and are open or still to be opened.
        self._open: dict[str, OpenLog] = {}  # By inode.
        self._moved: Position | None = None
        self._header = self._positions.latest_header
        self._is_starting = True
        self._next_scan_s = self._next_tidy_s = self._scan_cost_s = 0.0

    def _stored_input(self) -> dict[str, Any]:
        stored: dict[str, Any] | None = self._store.fact("input")
        if stored is None and self.is_live:  # Format version 1 stored only the time.
            return {"since_s": self._store.fact("following_since_s", time.time())}
        return stored if stored and stored["path"] == str(self._path.absolute()) else {"since_s": time.time()}

    def read(self) -> Reads:
        while True:
            if time.monotonic() >= self._next_scan_s:
                yield from self._scan()
            else:
                for reading in list(self._open.values()):
                    yield from self._drain(reading, to_the_end=False)
            if not self.is_live and not self._unread.is_waiting:
                break
            yield [] if self._is_starting or self._unread.has_unsaved or self._losses.has_unsaved else None
            self._is_starting = False
            time.sleep(IDLE_S)
        if not self._positions.by_id and (self.problem or self._place.is_folder):
            raise InputError(self.problem or self._nothing_to_read())
        yield []

    def status(self) -> SourceStatus:
        return self._unread.status()

    def save(self) -> None:
        if self._moved:
            self._positions.save(self._moved)
        self._unread.save()
        about = {"path": str(self._path.absolute()), "is_folder": self._place.is_folder, "since_s": self._since_s}
        unfinished = self._unfinished.ids + ([self._followed_id] if self._followed_id else [])
        self._store.set_fact("input", about | {"unfinished": unfinished})

    def confirm(self) -> None:
        self._moved = None
        self._unread.confirm()

    def _scan(self) -> Reads:
        start_s = time.thread_time()
        self._waiting |= self._place.changes()
        # The lesser of two, since one look may have had much that was new.
        earlier_s, self._scan_cost_s = self._scan_cost_s, time.thread_time() - start_s
        pause_s = max(self._timing.scan_s, min(earlier_s, self._scan_cost_s) / _SCAN_SHARE)
        self._next_scan_s = time.monotonic() + pause_s
        for path in self._unread.due_again():
            with suppress(OSError):
                self._waiting[path] = Entry.of(path.stat())
        # Open files come first, so that a packed copy of one holds nothing new.
        for reading in list(self._open.values()):
            yield from self._drain(reading, to_the_end=self._is_over(reading))
        for path, entry in (yield from self._in_order(self._to_open())):
            yield from self._read_file(path, entry)
        self._unread.settle(self._place, self._header)
        if not self._unread.is_waiting:
            self._unfinished.check()
        self._tidy()
        self.problem = self._problem()

    def _to_open(self) -> dict[Path, Entry]:
        due = {
            path: entry
            for path, entry in self._waiting.items()
            if entry.inode not in self._open and not self._unread.was_just_passed_over(path, entry)
        }
        self._waiting = {path: entry for path, entry in self._waiting.items() if path not in due}
        return {
            path: entry
            for path, entry in due.items()
            if entry.size and (entry.signature not in self._positions.signatures or self._is_followed(entry))
            if not self._unread.was_passed_over(entry)
        }

    def _is_followed(self, entry: Entry) -> bool:
        return self.is_live and self._place.is_followed(entry.inode)

    def _in_order(self, files: dict[Path, Entry]) -> Generator[None, None, list[tuple[Path, Entry]]]:
        """Oldest first, and the followed file last. It yields, since a first look at a large folder takes long."""
        starts_s = {}
        for path, entry in files.items():
            if not self._place.is_folder:
                starts_s[path] = math.inf if path == self._path else entry.written_s
                continue
            yield None
            if reason := self._unread.why_plainly_other(path, entry):
                self._unread.is_foreign(path, entry, reason)
            else:
                starts_s[path] = _start_s(path, entry)
        return [(path, files[path]) for path in sorted(starts_s, key=lambda path: (starts_s[path], path))]

    def _read_file(self, path: Path, entry: Entry) -> Reads:
        is_input = self._place.is_input(path, entry)
        try:
            yield from self._begin(path, entry, is_input=is_input)
        except FileNotFoundError:  # It was rotated away, and is found under its new name.
            pass
        except compression.DAMAGE_ERRORS as error:
            # It may be being written. That is judged by its age, and by the wait alone if its time is in the future.
            grace_s = _UNFINISHED_S[self.is_live] - max(0, time.time() - entry.written_s)
            if is_input:
                self._unread.has_failed(path, str(compression.damage_error(error)), grace_s=grace_s)
        except (InputError, OSError) as error:
            reason = getattr(error, "strerror", None) or str(error)
            if self._is_starting and path == self._path:
                raise InputError(f"{path}: {reason}") from error
            if is_input:
                self._unread.has_failed(path, reason, may_pass=isinstance(error, OSError))
        else:
            self._unread.has_opened(path)

    def _begin(self, path: Path, entry: Entry, *, is_input: bool) -> Reads:
        reading = OpenLog(path, self._positions, self._choice.check_schema, is_saved=not self.is_live)
        inode, is_new = reading.entry.inode, not reading.position.offset
        if inode in self._open or (is_new and not is_input) or self._is_partial_copy(reading):
            reading.close()
            return
        if is_new and not self._place.is_folder and (not self._is_starting or self._positions.has_inode(inode)):
            reading.decoder.resume(self._header)  # A writer whose file was truncated does not repeat its header.
        self._open[inode], self._waiting[path] = reading, reading.entry
        if self._is_followed(reading.entry):
            self._followed_id = reading.position.id
        is_old = time.time() - entry.written_s > _QUIET_S and not self._may_grow(reading)
        is_over = not self.is_live or not reading.can_grow or is_old or len(self._open) > _MAX_OPEN
        try:
            yield from self._drain(reading, to_the_end=is_over)
        except Exception:
            self._close(reading)
            raise

    def _is_partial_copy(self, reading: OpenLog) -> bool:
        """A file that begins like a longer one is compared with it, where that is still possible."""
        if not reading.may_be_partial_copy:
            return False
        with compression.open_decompressed(reading.path) as stream:
            alike = self._positions.with_beginning_of(stream)
            size = stream.seek(0, os.SEEK_END)
        longer = [
            path
            for known in alike
            for path in self._place.paths_of(known.inode)
            if known.offset > size and _bytes_before(path, known.offset).endswith(known.tail)  # Not truncated since.
        ]
        if longer:
            return _bytes_before(reading.path, size) in (_bytes_before(path, size) for path in longer)
        return not (self._is_starting and reading.path == self._path)  # What the user names is no copy in the making.

    def _drain(self, reading: OpenLog, *, to_the_end: bool) -> Reads:
        position = reading.position
        try:
            for batches in reading.batches(to_the_end=to_the_end):
                if not position.id and self._is_foreign(reading, batches):
                    self._close(reading)
                    return
                if not (position.id or position.header or batches):  # Only comments so far.
                    continue
                self._positions.add(position)
                self._moved, self._header = position, reading.decoder.header or self._header
                if self._is_followed(reading.entry):
                    self._followed_id = position.id
                elif to_the_end and self._followed_id == position.id:
                    self._followed_id = 0
                if any(len(batch.table) for batch in batches):
                    self._unread.was_read(reading.path)
                yield batches
        except TruncatedError:
            self._open.pop(reading.entry.inode).close()
            self._next_scan_s, self._followed_id = 0.0, 0
            if reading.was_behind:
                self._unfinished.add(position.id)
        else:
            if to_the_end:
                self._close(reading)

    def _is_foreign(self, reading: OpenLog, batches: list[Batch]) -> bool:
        """A folder holds other logs too, such as Zeek's dns.log."""
        if not (reason := why_foreign(reading.decoder, batches)):
            return False
        if reading.path == self._path:
            if self._is_starting:
                raise InputError(reason)
            return False
        self._unread.is_foreign(reading.path, reading.entry, reason)
        return True

    def _close(self, reading: OpenLog) -> None:
        inode = reading.entry.inode
        if self._open.pop(inode, None):
            reading.close()
        if reading.path in self._waiting and self._waiting[reading.path].inode == inode:
            del self._waiting[reading.path]

    def _may_grow(self, reading: OpenLog) -> bool:
        if not reading.can_grow:
            return False
        if not self._place.is_folder:
            return self._place.is_followed(reading.entry.inode)
        return abs(time.time() - reading.entry.written_s) < _RECENT_S and not reading.is_deleted

    def _is_over(self, reading: OpenLog) -> bool:
        return time.monotonic() - reading.grew_s > _QUIET_S and not self._may_grow(reading)

    def _tidy(self) -> None:
        if time.monotonic() < self._next_tidy_s or not (entries := self._place.entries()):
            return
        self._next_tidy_s = time.monotonic() + _TIDY_S
        with suppress(StorageError), self._store.transaction():  # It can wait until the disk has room.
            self._positions.forget_gone({entry.inode for entry in entries})
            self._unread.forget_gone(self._place)

    def _problem(self) -> str | None:
        problems = self._unread.problems() + [f"{path}: {why}" for path, why in self._place.unlisted_folders().items()]
        if len(problems) > 1:
            return f"{problems[0]} (and {len(problems) - 1:,} more that cannot be read)"
        if not problems and not self._positions.by_id and self._unread.passed_over_files:
            return self._nothing_to_read()
        return next(iter(problems), None)

    def _nothing_to_read(self) -> str:
        return f"{self._path}: it holds no file that this model can read"


def _bytes_before(path: Path, offset: int) -> bytes:
    """Empty if the file cannot be read."""
    size = min(offset, _COMPARED_BYTES)
    with suppress(InputError, OSError, *compression.DAMAGE_ERRORS), compression.open_decompressed(path) as stream:
        stream.seek(offset - size)
        return stream.read(size)
    return b""


def _start_s(path: Path, entry: Entry) -> float:
    with suppress(InputError, OSError):
        if not math.isnan(start_s := probing.probe(path).start_s):
            return start_s
    return entry.written_s

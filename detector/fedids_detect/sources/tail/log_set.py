"""Decides which of an input's files are opened, where their reading begins, and when they are closed."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fedids.errors import InputError
from fedids.readers.formats.base import Batch, SchemaCheck
from fedids_detect.sources.base import foreign_input_reason, has_rows
from fedids_detect.sources.tail.folder_scan import FileStat
from fedids_detect.sources.tail.locations import LogLocations
from fedids_detect.sources.tail.open_log import OpenLog
from fedids_detect.sources.tail.partial_copies import Likeness, compare_with_longer_logs
from fedids_detect.sources.tail.positions import Position, Positions
from fedids_detect.sources.tail.unread import UnreadFiles

_QUIET_S = 5  # For which a rotated file stays open, as its writer may not have let go of it.
_RECENT_S = 3600  # For which a file in a folder does.
_MAX_OPEN = 200


class Turn(NamedTuple):
    """One log being read up to its present end.

    Attributes:
        log: The log.
        is_last: Whether it is finished after this turn. Its last line is then read even without a line end.
        blocks: The batches of each block that is still to come.
    """

    log: OpenLog
    is_last: bool
    blocks: Iterator[list[Batch]]


class LogSet:
    """The logs that are open, and the files that have changed and wait to be opened.

    Attributes:
        is_first_pass: Whether the input has not been gone through once yet. The file that the user named must then be
            usable, whereas later it may be anything for a moment.
        followed_id: The id of the position in the file that has the input's name, if that is being followed.
        latest_header: The header of the log that was last read.
    """

    def __init__(
        self,
        locations: LogLocations,
        positions: Positions,
        unread: UnreadFiles,
        check_schema: SchemaCheck,
        *,
        is_live: bool,
    ) -> None:
        self._locations = locations
        self._positions = positions
        self._unread = unread
        self._check_schema = check_schema
        self._is_live = is_live
        self._open: dict[str, OpenLog] = {}  # By inode.
        self._changed: dict[Path, FileStat] = {}  # Each stays here until it is closed, or found to need no reading.
        self._unsaved: Position | None = None
        self.is_first_pass = True
        self.followed_id: int | None = None
        self.latest_header = positions.latest_header

    @property
    def open_logs(self) -> list[OpenLog]:
        return list(self._open.values())

    def note_changes(self, files: dict[Path, FileStat]) -> None:
        """Take the files that a scan found to be new or different."""
        self._changed |= files

    def take_files_to_open(self) -> dict[Path, FileStat]:
        """The changed files that are not open, and may hold something new."""
        to_open = {}
        for path, stat in list(self._changed.items()):
            if stat.inode in self._open or self._unread.was_just_passed_over(path, stat):
                continue
            del self._changed[path]
            is_finished = stat.signature in self._positions.finished_signatures and not self._is_followed(stat)
            if stat.size and not is_finished and not self._unread.was_passed_over(stat):
                to_open[path] = stat
        return to_open

    def open(self, path: Path, stat: FileStat) -> Turn | None:
        """Open a file at its position, and begin its first turn. None if it is not to be read.

        It raises InputError, OSError or one of `compression.DAMAGE_ERRORS` if the file cannot be read.
        """
        log = OpenLog(path, self._positions, self._check_schema, is_live=self._is_live)
        inode = log.stat.inode
        is_new = not log.position.offset
        is_unrelated = is_new and not self._locations.is_input(path, stat)
        if inode in self._open or is_unrelated or self._is_partial_copy(log):
            log.close()
            return None

        if is_new and self._may_lack_header(inode):
            log.decoder.resume(self.latest_header)
        self._open[inode] = log
        self._changed[path] = log.stat
        if self._is_followed(log.stat):
            self.followed_id = log.position.id
        is_old = time.time() - stat.written_s > _QUIET_S and not self._may_grow(log)
        stays_open = self._is_live and log.can_grow and not is_old and len(self._open) <= _MAX_OPEN
        return _begin_turn(log, is_last=not stays_open)

    def resume(self, log: OpenLog, *, may_finish: bool) -> Turn:
        """Begin another turn of an open log. Only after a scan is it known whether the log `may_finish`."""
        is_quiet = time.monotonic() - log.grew_s > _QUIET_S
        return _begin_turn(log, is_last=may_finish and is_quiet and not self._may_grow(log))

    def read_block(self, turn: Turn) -> list[Batch] | None:
        """The turn's next batches, or None once it is over. It raises whatever `OpenLog.blocks` does."""
        log = turn.log
        for batches in turn.blocks:
            is_known = bool(log.position.id)
            if not is_known and self._is_foreign(log, batches):
                self.close(log)
                return None
            has_only_comments = not is_known and not log.position.header and not batches
            if not has_only_comments:
                self._note_progress(turn, batches)
                return batches
        if turn.is_last:
            self.close(log)
        return None

    def close(self, log: OpenLog) -> None:
        """Close a log. It is opened again only if its file changes."""
        if self._open.pop(log.stat.inode, None):
            log.close()
        changed = self._changed.get(log.path)
        if changed and changed.inode == log.stat.inode:
            del self._changed[log.path]

    def drop_truncated(self, log: OpenLog) -> None:
        """Close a log whose file has been truncated. The file is then opened again as a new log."""
        self._open.pop(log.stat.inode).close()
        self.followed_id = None

    def save(self) -> None:
        """Write the position in the log that was last read."""
        if self._unsaved:
            self._positions.save(self._unsaved)

    def confirm(self) -> None:
        """Note that it is committed."""
        self._unsaved = None

    def _note_progress(self, turn: Turn, batches: list[Batch]) -> None:
        log = turn.log
        self._positions.add(log.position)
        self._unsaved = log.position
        self.latest_header = log.decoder.header or self.latest_header
        if self._is_followed(log.stat):
            self.followed_id = log.position.id
        elif turn.is_last and self.followed_id == log.position.id:
            self.followed_id = None
        if has_rows(batches):
            self._unread.note_as_read(log.path)

    def _is_foreign(self, log: OpenLog, first_batches: list[Batch]) -> bool:
        """Whether to leave a file alone because of how it begins. A folder holds other logs too, such as dns.log."""
        reason = foreign_input_reason(log.decoder, first_batches)
        if not reason:
            return False
        if log.path != self._locations.path:
            self._unread.note_as_foreign(log.path, log.stat, reason)
            return True
        if self.is_first_pass:
            raise InputError(reason)
        return False

    def _is_partial_copy(self, log: OpenLog) -> bool:
        if not log.may_be_partial_copy:
            return False
        likeness = compare_with_longer_logs(log.path, self._positions, self._locations)
        if likeness is Likeness.UNKNOWN:
            # What the user names is no copy in the making.
            return not (self.is_first_pass and log.path == self._locations.path)
        return likeness is Likeness.SAME

    def _may_lack_header(self, inode: str) -> bool:
        """A writer whose file was truncated or replaced does not repeat its header."""
        if self._locations.is_folder:
            return False
        return not self.is_first_pass or self._positions.has_inode(inode)

    def _is_followed(self, stat: FileStat) -> bool:
        return self._is_live and self._locations.has_input_name(stat.inode)

    def _may_grow(self, log: OpenLog) -> bool:
        if not log.can_grow:
            return False
        if not self._locations.is_folder:
            return self._locations.has_input_name(log.stat.inode)
        return abs(time.time() - log.stat.written_s) < _RECENT_S and not log.is_deleted


def _begin_turn(log: OpenLog, *, is_last: bool) -> Turn:
    return Turn(log, is_last, log.blocks(to_the_end=is_last))

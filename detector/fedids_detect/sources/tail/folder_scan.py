"""Finds the files below a folder that have changed, at a cost that does not grow with the old logs there.

A folder is listed if its own time has changed, if a file in it has lately changed, or if it is its turn. The turns are
needed because a file can grow without its folder's time changing. Paths are strings, which is faster for large folders.
"""

import os
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

_ACTIVE_S = 600  # For which a folder is listed at every scan, after a change in it.
_COARSEST_TIME_S = 2  # On some file systems, a second change within this time leaves a folder's time as it was.
_FILES_PER_TURN = 1_000  # So many files of the quiet folders are checked at each scan.


class FileStat(NamedTuple):
    """The parts of a file's status that show a change.

    Attributes:
        inode: The device and the inode, which together name a file whatever its path.
        size: In bytes.
        written_ns: When its content last changed.
        changed_ns: When anything of it did, including its name or its permissions.
    """

    inode: str
    size: int
    written_ns: int
    changed_ns: int

    @classmethod
    def from_os(cls, status: os.stat_result) -> Self:
        """Take them from the result of `stat`."""
        return cls(f"{status.st_dev}:{status.st_ino}", status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    @property
    def signature(self) -> str:
        """It stays the same until the file is written to."""
        return f"{self.inode}:{self.size}:{self.written_ns}"

    @property
    def written_s(self) -> float:
        return self.written_ns / 1e9

    @property
    def touched_s(self) -> float:
        """When it was last written or renamed."""
        return max(self.written_ns, self.changed_ns) / 1e9


@dataclass
class _Folder:
    stat: FileStat | None = None  # At the last listing. None forces another.
    files: dict[str, FileStat] = field(default_factory=dict)  # By path.
    subfolders: list[str] = field(default_factory=list)
    active_until_s: float = 0.0


class FolderScan:
    """The files below some folders, as of the last scan. `in` tells whether a path is one of them.

    Links are followed, as Zeek's `current` is one. Hidden names are left out.

    Attributes:
        failures: The folders that the last scan could not list, each with the reason.
    """

    def __init__(self, wants_folder: Callable[[str], object], wants_file: Callable[[str], object]) -> None:
        """Each of the two is given a name without its folder, and returns something true to include it."""
        self._wants_folder = wants_folder
        self._wants_file = wants_file
        self._folders: dict[str, _Folder] = {}
        self._turns: deque[str] = deque()
        self.failures: dict[str, str] = {}

    def changes(self, roots: list[str]) -> dict[str, FileStat]:
        """Scan below these folders, and return the files that are new or different since the last call."""
        in_turn = self._take_turns()
        earlier = self._folders
        self._folders = {}
        self.failures = {}
        changed: dict[str, FileStat] = {}
        visited_inodes = set()  # Links may lead in a circle.
        waiting = deque(roots)
        while waiting:
            path = waiting.popleft()
            folder = earlier.get(path) or _Folder()
            try:
                stat = FileStat.from_os(os.stat(path))  # noqa: PTH116
                if stat.inode in visited_inodes:
                    continue
                visited_inodes.add(stat.inode)
                if stat != folder.stat or path in in_turn or time.monotonic() < folder.active_until_s:
                    changed |= self._refresh(path, folder, stat, is_known=path in earlier)
            except (FileNotFoundError, NotADirectoryError):  # It may be rotated away at any moment.
                continue
            except OSError as error:
                self.failures[path] = error.strerror or str(error)
                continue
            self._folders[path] = folder
            waiting += folder.subfolders
        return changed

    def __contains__(self, path: str) -> bool:
        folder = self._folders.get(os.path.dirname(path))  # noqa: PTH120
        return folder is not None and path in folder.files

    def stats(self) -> list[FileStat]:
        """Those of all the files."""
        return [stat for folder in self._folders.values() for stat in folder.files.values()]

    def paths_of(self, inode: str) -> list[str]:
        """Every name under which a file was found."""
        paths = []
        for folder in self._folders.values():
            paths += [path for path, stat in folder.files.items() if stat.inode == inode]
        return paths

    def _take_turns(self) -> set[str]:
        """The next folders to be listed whether they seem to have changed or not."""
        if not self._turns:
            self._turns.extend(self._folders)
        chosen = set()
        files = 0
        while self._turns and files < _FILES_PER_TURN:
            path = self._turns.popleft()
            chosen.add(path)
            files += 1  # An empty folder takes time too.
            if path in self._folders:
                files += len(self._folders[path].files)
        return chosen

    def _refresh(self, path: str, folder: _Folder, stat: FileStat, *, is_known: bool) -> dict[str, FileStat]:
        """List a folder again, and return its files that have changed."""
        listing = self._list(path)
        changed = {file: now for file, now in listing.files.items() if folder.files.get(file) != now}
        if changed and is_known:
            folder.active_until_s = time.monotonic() + _ACTIVE_S
        is_time_reliable = abs(time.time() - stat.written_s) > _COARSEST_TIME_S
        folder.stat = stat if is_time_reliable else None
        folder.files = listing.files
        folder.subfolders = sorted(listing.subfolders)
        return changed

    def _list(self, path: str) -> _Folder:
        listing = _Folder()
        with os.scandir(path) as entries:
            for entry in entries:
                if entry.name.startswith("."):
                    continue
                try:
                    if entry.is_dir():
                        if self._wants_folder(entry.name):
                            listing.subfolders.append(entry.path)
                    elif self._wants_file(entry.name) and entry.is_file():
                        listing.files[entry.path] = FileStat.from_os(entry.stat())
                except FileNotFoundError:
                    continue
        return listing

"""Which files below a folder have changed, at a cost that does not grow with the old logs there."""

import os
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

_ACTIVE_S = 600  # For which a folder is listed at every look, after a change in it.
_COARSEST_TIME_S = 2  # Within which a second change may leave a folder's time as it was.
_ROUTINE_FILES = 1_000  # Of the quiet folders, which take turns, since a file can grow without its folder's changing.


class Entry(NamedTuple):
    inode: str
    size: int
    written_ns: int
    changed_ns: int  # Also moved by a new name or new permissions.

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return cls(f"{status.st_dev}:{status.st_ino}", status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    @property
    def signature(self) -> str:
        """It stays the same until the file is written to."""
        return f"{self.inode}:{self.size}:{self.written_ns}"

    @property
    def written_s(self) -> float:
        return self.written_ns / 1e9


@dataclass
class _Folder:
    entry: Entry | None = None
    files: dict[str, Entry] = field(default_factory=dict)  # By path.
    folders: list[str] = field(default_factory=list)
    active_until_s: float = 0.0


class FolderScan:
    """Links are followed, as Zeek's `current` is one. Hidden names are left out."""

    def __init__(self, wants_folder: Callable[[str], object], wants_file: Callable[[str], object]) -> None:
        """Both are given a name."""
        self._wants_folder, self._wants_file = wants_folder, wants_file
        self._folders: dict[str, _Folder] = {}
        self._turns: deque[str] = deque()
        self.failures: dict[str, str] = {}  # Why a folder could not be listed.

    def changes(self, roots: list[str]) -> dict[str, Entry]:
        """The files that are new or different since the last call."""
        changed: dict[str, Entry] = {}
        earlier, self._folders, self.failures = self._folders, {}, {}
        routine = self._next_in_turn(earlier)
        visited: set[str] = set()
        waiting = deque(roots)
        while waiting:
            path = waiting.popleft()
            folder = earlier.get(path) or _Folder()
            try:
                entry = Entry.of(os.stat(path))  # noqa: PTH116
                if entry.inode in visited:
                    continue
                visited.add(entry.inode)
                if entry != folder.entry or path in routine or time.monotonic() < folder.active_until_s:
                    changed |= self._list(path, folder, entry, is_known=path in earlier)
            except (FileNotFoundError, NotADirectoryError):  # It may be rotated away at any moment.
                continue
            except OSError as error:
                self.failures[path] = error.strerror or str(error)
                continue
            self._folders[path] = folder
            waiting += folder.folders
        return changed

    def __contains__(self, path: str) -> bool:
        folder = self._folders.get(os.path.dirname(path))  # noqa: PTH120
        return folder is not None and path in folder.files

    def entries(self) -> list[Entry]:
        return [entry for folder in self._folders.values() for entry in folder.files.values()]

    def paths_of(self, inode: str) -> list[str]:
        folders = self._folders.values()
        return [path for folder in folders for path, entry in folder.files.items() if entry.inode == inode]

    def _next_in_turn(self, folders: dict[str, _Folder]) -> set[str]:
        if not self._turns:
            self._turns.extend(folders)
        chosen, files = set(), 0
        while self._turns and files < _ROUTINE_FILES:
            path = self._turns.popleft()
            chosen.add(path)
            files += 1 + (len(folders[path].files) if path in folders else 0)
        return chosen

    def _list(self, path: str, folder: _Folder, entry: Entry, *, is_known: bool) -> dict[str, Entry]:
        files, folders = {}, []
        with os.scandir(path) as found:
            for item in found:
                if item.name.startswith("."):
                    continue
                try:
                    if item.is_dir():
                        folders += [item.path] if self._wants_folder(item.name) else []
                    elif self._wants_file(item.name) and item.is_file():
                        files[item.path] = Entry.of(item.stat())
                except FileNotFoundError:
                    continue
        changed = {file: now for file, now in files.items() if folder.files.get(file) != now}
        if changed and is_known:
            folder.active_until_s = time.monotonic() + _ACTIVE_S
        is_settled = abs(time.time() - entry.written_s) > _COARSEST_TIME_S
        folder.entry, folder.files, folder.folders = entry if is_settled else None, files, sorted(folders)
        return changed

"""Finds the files of an input: those below a folder, or a log and its rotated copies, also in zeekctl's archive.

zeekctl links logs/current to the folder in which Zeek writes, such as spool/zeek. Every hour it compresses conn.log
into a file like logs/2023-11-14/conn.22:00:00-23:00:00.log.gz.
"""

import re
from contextlib import suppress
from pathlib import Path

from fedids.readers import compression
from fedids_detect.sources.tail.folder_scan import FileStat, FolderScan

_ARCHIVE_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_CURRENT = "current"


class LogLocations:
    """The files that belong to an input, as of the last scan. `in` tells whether a path is one of them.

    Attributes:
        path: The input as the user named it.
        is_folder: Whether that is a folder.
    """

    def __init__(self, path: Path, *, is_folder: bool, since_s: float | None) -> None:
        """Rotated copies count if they were written since the Unix time `since_s`. Without it, none is looked for."""
        self.path = path
        self.is_folder = is_folder
        self._since_s = since_s
        self._folder = (path if is_folder else path.parent).absolute()
        self._archive: Path | None = None
        self._rotated_name = _rotated_name_pattern(path)
        self._own_stat: FileStat | None = None  # That of `path`, if it is a file.

        copies_start_with = "" if is_folder else path.name.partition(".")[0]
        self._in_folder = FolderScan(wants_folder=lambda name: name != "lost+found", wants_file=lambda name: True)
        self._rotated = FolderScan(
            wants_folder=_ARCHIVE_DAY.fullmatch, wants_file=lambda name: name.startswith(copies_start_with)
        )

    def changes(self) -> dict[Path, FileStat]:
        """Scan, and return the files that are new or different since the last call."""
        changed = self._rotated_changes()
        if self.is_folder:
            in_folder = self._in_folder.changes([str(self.path)])
            return changed | {Path(file): stat for file, stat in in_folder.items()}

        earlier = self._own_stat
        self._own_stat = None
        with suppress(OSError):  # It may be rotated away at any moment.
            self._own_stat = FileStat.from_os(self.path.stat())
        if self._own_stat and self._own_stat != earlier:
            changed[self.path] = self._own_stat
        return changed

    def __contains__(self, path: object) -> bool:
        if path == self.path and self._own_stat:
            return True
        return str(path) in self._in_folder or str(path) in self._rotated

    def stats(self) -> list[FileStat]:
        """Those of all the files."""
        stats = self._in_folder.stats() + self._rotated.stats()
        if self._own_stat:
            stats.append(self._own_stat)
        return stats

    def paths_of(self, inode: str) -> list[Path]:
        """Every name under which a file was found."""
        paths = [self.path] if self.has_input_name(inode) else []
        paths += map(Path, self._in_folder.paths_of(inode))
        paths += map(Path, self._rotated.paths_of(inode))
        return paths

    def unlisted_folders(self) -> dict[str, str]:
        """The folders that could not be listed, each with the reason."""
        failures = self._in_folder.failures | self._rotated.failures
        if not self.is_folder:  # A log's own folder need not be readable.
            failures.pop(str(self._folder), None)
        return failures

    def has_input_name(self, inode: str) -> bool:
        """Whether this is the file that the user's path now names, as opposed to a rotated one."""
        return self._own_stat is not None and self._own_stat.inode == inode

    def is_input(self, path: Path, stat: FileStat) -> bool:
        """Whether a file is to be read from its beginning. Any other can only continue a log that is known."""
        if path == self.path or str(path) in self._in_folder:
            return True
        is_named_as_copy = self.is_folder or bool(self._rotated_name.fullmatch(path.name))
        return is_named_as_copy and self._since_s is not None and stat.written_s >= self._since_s

    def _rotated_changes(self) -> dict[Path, FileStat]:
        if self._since_s is None:
            return {}
        self._archive = self._archive or _zeekctl_archive(self._folder)
        roots = []
        if not self.is_folder:
            roots.append(str(self._folder))
        if self._archive:
            roots.append(str(self._archive))
        own_file = str(self.path.absolute())
        return {
            Path(file): stat
            for file, stat in self._rotated.changes(roots).items()
            if stat.touched_s >= self._since_s and file != own_file
        }


def _zeekctl_archive(folder: Path) -> Path | None:
    """The folder with zeekctl's daily folders, if Zeek writes its logs into this one."""
    if folder.name == _CURRENT:
        return folder.parent
    spool = folder.resolve().parent
    logs = spool.parent / "logs"
    with suppress(OSError):
        if (logs / _CURRENT).samefile(folder) or spool.name == "spool":
            return logs
    return None


def _rotated_name_pattern(path: Path) -> re.Pattern[str]:
    """For conn.log: conn.log.1, conn.log-20231114.gz, conn.22:00:00-23:00:00.log.gz, conn-23-11-14_22.00.00.log..."""
    stamp = r"[\d:T._+Z-]*"
    stamp_after_name = rf"{re.escape(path.name)}[._-]\d{stamp}"
    stamp_start = r"(\.\d|[_-]+\d\d[\d:-]\d)"
    logger = r"(logger[\w-]*)?"  # A cluster may name its logger.
    stamp_before_suffix = f"{re.escape(path.stem)}{stamp_start}{stamp}{logger}{re.escape(path.suffix)}"
    compressed = "|".join(map(re.escape, compression.SUFFIXES))
    return re.compile(f"({stamp_after_name}|{stamp_before_suffix})({compressed})?")

"""Where the files of an input lie: in a folder, or beside a log and in zeekctl's archive once they are rotated.

zeekctl links logs/current to the folder in which Zeek writes, such as spool/zeek. Every hour it packs conn.log into a
file like logs/2023-11-14/conn.22:00:00-23:00:00.log.gz.
"""

import re
from contextlib import suppress
from pathlib import Path

from fedids.readers import compression
from fedids_detect.sources.tail.folder_scan import Entry, FolderScan

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_CURRENT = "current"


class LogLocations:
    def __init__(self, path: Path, *, is_folder: bool, since_s: float | None) -> None:
        """Rotated copies count if they were written since `since_s`. Without it, none is looked for."""
        self.path, self.is_folder, self._since_s = path, is_folder, since_s
        self._folder = (path if is_folder else path.parent).absolute()
        self._entry: Entry | None = None  # That of `path`, if it is a file.
        self._rotated_name = _rotated_name(path)
        stem = path.name.partition(".")[0]
        self._below = FolderScan(lambda name: name != "lost+found", lambda name: True)
        self._rotated = FolderScan(_DAY.fullmatch, lambda name: is_folder or name.startswith(stem))
        self._archive: Path | None = None

    def changes(self) -> dict[Path, Entry]:
        """The files that are new or different since the last call."""
        changed = self._rotated_changes()
        if self.is_folder:
            return changed | {Path(file): entry for file, entry in self._below.changes([str(self.path)]).items()}
        earlier, self._entry = self._entry, None
        with suppress(OSError):  # It may be rotated away at any moment.
            self._entry = Entry.of(self.path.stat())
        return changed | ({self.path: self._entry} if self._entry and self._entry != earlier else {})

    def __contains__(self, path: object) -> bool:
        return (path == self.path and bool(self._entry)) or str(path) in self._below or str(path) in self._rotated

    def entries(self) -> list[Entry]:
        return self._below.entries() + self._rotated.entries() + ([self._entry] if self._entry else [])

    def paths_of(self, inode: str) -> list[Path]:
        own = [self.path] if self.is_followed(inode) else []
        return own + [Path(path) for path in self._below.paths_of(inode) + self._rotated.paths_of(inode)]

    def unlisted_folders(self) -> dict[str, str]:
        """With the reasons. A log's own folder need not be readable."""
        failures = self._below.failures | self._rotated.failures
        return {path: why for path, why in failures.items() if self.is_folder or path != str(self._folder)}

    def is_followed(self, inode: str) -> bool:
        return self._entry is not None and self._entry.inode == inode

    def is_input(self, path: Path, entry: Entry) -> bool:
        """Whether the file is to be read from its beginning. Any other only continues a log that is known."""
        if path == self.path or str(path) in self._below:
            return True
        is_named_so = self.is_folder or bool(self._rotated_name.fullmatch(path.name))
        return is_named_so and self._since_s is not None and entry.written_s >= self._since_s

    def _rotated_changes(self) -> dict[Path, Entry]:
        if self._since_s is None:
            return {}
        self._archive = self._archive or _zeekctl_archive(self._folder)
        roots = ([] if self.is_folder else [self._folder]) + ([self._archive] if self._archive else [])
        changed = self._rotated.changes([str(root) for root in roots])
        return {
            Path(file): entry
            for file, entry in changed.items()
            if max(entry.written_ns, entry.changed_ns) / 1e9 >= self._since_s and file != str(self.path.absolute())
        }


def _zeekctl_archive(folder: Path) -> Path | None:
    if folder.name == _CURRENT:
        return folder.parent
    logs = folder.resolve().parent.parent / "logs"
    with suppress(OSError):
        if (logs / _CURRENT).samefile(folder) or folder.resolve().parent.name == "spool":
            return logs
    return None


def _rotated_name(path: Path) -> re.Pattern[str]:
    """Such as conn.log.1, conn.log-20231114.gz, conn.22:00:00-23:00:00.log.gz or conn-23-11-14_22.00.00.log."""
    name, stem, suffix = (re.escape(part) for part in (path.name, path.stem, path.suffix))
    stamp = r"[\d:T._+Z-]*"
    packing = "|".join(map(re.escape, compression.SUFFIXES))
    after_name = rf"{name}[._-]\d{stamp}"
    before_suffix = rf"{stem}(\.\d|[_-]+\d\d[\d:-]\d){stamp}(logger[\w-]*)?{suffix}"  # A cluster may name its logger.
    return re.compile(rf"({after_name}|{before_suffix})({packing})?")

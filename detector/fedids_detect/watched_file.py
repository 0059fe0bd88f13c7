"""Notices when files are replaced or edited while the detector runs."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class _Stamp(NamedTuple):
    inode: int
    size: int
    modified_ns: int
    # A change of rights or owner can make an unreadable file usable.
    mode: int
    owner: int


class WatchedFile:
    """One or more files that are polled together. They need not exist."""

    def __init__(self, *paths: Path | None) -> None:
        self._paths = [path for path in paths if path]
        self._stamps = self._read_stamps()

    def has_changed(self) -> bool:
        """Whether any of the files has changed, appeared or gone since the last call."""
        earlier = self._stamps
        self._stamps = self._read_stamps()
        return earlier != self._stamps

    def _read_stamps(self) -> list[_Stamp]:
        stamps = []
        for path in self._paths:
            with suppress(OSError):
                status = path.stat()
                stamps.append(_Stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode, status.st_uid))
        return stamps

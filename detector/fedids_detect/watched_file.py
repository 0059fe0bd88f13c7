"""Notices when files are replaced or edited while the detector runs."""

from pathlib import Path

from fedids.storage.file_stamp import FileStamp, file_stamp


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

    def _read_stamps(self) -> list[FileStamp | None]:
        return [file_stamp(path) for path in self._paths]

"""Files that may be replaced while the detector runs."""

from contextlib import suppress
from pathlib import Path


class WatchedFile:
    def __init__(self, *paths: Path | None) -> None:
        self._paths = [path for path in paths if path]
        self._stamps = self._now()

    def has_changed(self) -> bool:
        earlier, self._stamps = self._stamps, self._now()
        return earlier != self._stamps

    def _now(self) -> list[tuple[int, ...]]:
        stamps: list[tuple[int, ...]] = []
        for path in self._paths:
            with suppress(OSError):
                status = path.stat()
                stamps.append((status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode, status.st_uid))
        return stamps

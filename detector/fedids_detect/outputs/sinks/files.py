"""Alerts to a file, a pipe or standard output."""

import errno
import os
import select
import sys
from pathlib import Path

from fedids.errors import InputError
from fedids_detect.outputs.sinks.base import BusyError, Lines, Sink

_WAIT_S = 0.2


def _joined(lines: Lines) -> bytes:
    return b"".join(line + b"\n" for _, line in lines)


class StdoutSink(Sink):
    def send(self, lines: Lines, *, may_be_repeat: bool) -> None:
        sys.stdout.buffer.write(_joined(lines))
        sys.stdout.buffer.flush()


class PipeSink(Sink):
    """A reader that has stopped reading holds up the alerts, but not the scoring."""

    def __init__(self, path: Path | None) -> None:
        """Without a path, it is standard output."""
        self._path = path
        self._name = str(path or "standard output")
        self._descriptor = None if path else sys.stdout.fileno()
        self._written = 0  # Of the lines that will be given again.

    def send(self, lines: Lines, *, may_be_repeat: bool) -> None:
        content = _joined(lines)
        try:
            self._write(self._opened(), content)
        except BrokenPipeError:
            if not self._path:
                raise
            os.close(self._opened())
            self._descriptor, self._written = None, 0  # The next reader gets them all.
            raise BusyError(f"nothing reads {self._name}") from None
        self._written = 0

    def _write(self, descriptor: int, content: bytes) -> None:
        while self._written < len(content):
            if not select.select([], [descriptor], [], _WAIT_S)[1]:
                raise BusyError(f"{self._name} is a pipe that is full, because nothing reads it")
            # A pipe that is ready takes this much without blocking.
            self._written += os.write(descriptor, content[self._written : self._written + select.PIPE_BUF])

    def _opened(self) -> int:
        if self._descriptor is None:
            try:
                self._descriptor = os.open(self._name, os.O_WRONLY | os.O_NONBLOCK)
            except OSError as error:
                if error.errno == errno.ENXIO:
                    raise BusyError(f"{self._name} is a pipe, and nothing reads it") from None
                raise
        return self._descriptor


class FileSink(Sink):
    """Opened for each write, so that it may be rotated. No line is written twice, even after a crash."""

    def __init__(self, path: Path, afresh: bool) -> None:
        self._path, self._afresh = path, afresh
        nearest = next(place for place in (path.absolute(), *path.absolute().parents) if place.exists())
        if path.is_dir() or not os.access(nearest, os.W_OK) or not (path.exists() or nearest.is_dir()):
            raise InputError(f"{path}: it is not a file that can be written")

    def send(self, lines: Lines, *, may_be_repeat: bool) -> None:
        content = _joined(lines)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if may_be_repeat and content and not self._afresh and self._path.is_file():
            content = self._unwritten(content)
        with self._path.open("wb" if self._afresh else "ab") as file:
            self._afresh = False
            file.write(content)
            file.flush()
            if self._path.is_file():
                os.fsync(file.fileno())

    def _unwritten(self, content: bytes) -> bytes:
        with self._path.open("rb") as file:
            file.seek(max(0, self._path.stat().st_size - len(content)))
            end = file.read()
        start = end.rfind(content[: content.index(b"\n") + 1])
        written = end[start:] if start >= 0 else end.rpartition(b"\n")[2]
        return content[len(written) :] if content.startswith(written) else b"\n" * (not end.endswith(b"\n")) + content

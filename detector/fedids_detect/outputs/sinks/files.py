"""Sinks that write alerts to a file, a pipe or standard output, one to a line."""

import errno
import os
import select
import sys
from pathlib import Path

from fedids.errors import InputError
from fedids_detect.outputs.sinks.base import AlertLine, BusyError, Sink

_FULL_PIPE_WAIT_S = 0.2


class StdoutSink(Sink):
    """Standard output, where that is a terminal or a file."""

    def send(self, lines: list[AlertLine], *, may_be_repeat: bool) -> None:
        """Write and flush the lines."""
        sys.stdout.buffer.write(_join(lines))
        sys.stdout.buffer.flush()


class PipeSink(Sink):
    """A pipe that is never blocked on, so that a reader that has stopped holds up the alerts but not the scoring."""

    def __init__(self, path: Path | None) -> None:
        """`path` is a named pipe, or None for standard output."""
        self._path = path
        self._name = str(path or "standard output")
        self._descriptor = None if path else sys.stdout.fileno()
        self._written_bytes = 0  # Of the page that will be given again.

    def send(self, lines: list[AlertLine], *, may_be_repeat: bool) -> None:
        """Write what is left of the page, and raise BusyError if the pipe is full or has no reader."""
        descriptor = self._open()
        try:
            self._write_rest(descriptor, _join(lines))
        except BrokenPipeError:
            if not self._path:  # Standard output cannot get another reader.
                raise
            os.close(descriptor)
            self._descriptor = None
            self._written_bytes = 0  # The next reader gets the whole page.
            raise BusyError(f"nothing reads {self._name}") from None
        self._written_bytes = 0

    def _write_rest(self, descriptor: int, content: bytes) -> None:
        while self._written_bytes < len(content):
            _, writable, _ = select.select([], [descriptor], [], _FULL_PIPE_WAIT_S)
            if not writable:
                raise BusyError(f"{self._name} is a pipe that is full, because nothing reads it")
            # A pipe that is ready takes this much without blocking.
            chunk = content[self._written_bytes : self._written_bytes + select.PIPE_BUF]
            self._written_bytes += os.write(descriptor, chunk)

    def _open(self) -> int:
        if self._descriptor is None:
            try:
                self._descriptor = os.open(self._name, os.O_WRONLY | os.O_NONBLOCK)
            except OSError as error:
                if error.errno == errno.ENXIO:
                    raise BusyError(f"{self._name} is a pipe, and nothing reads it") from None
                raise
        return self._descriptor


class FileSink(Sink):
    """A file that is opened for each write, so that it may be rotated. No line is written twice, even after a crash."""

    def __init__(self, path: Path, *, afresh: bool) -> None:
        """With `afresh`, the first write replaces the file. It raises InputError if the file cannot be written."""
        if not _is_writable(path):
            raise InputError(f"{path}: it is not a file that can be written")
        self._path = path
        self._must_replace = afresh

    def send(self, lines: list[AlertLine], *, may_be_repeat: bool) -> None:
        """Append the lines that the file does not end with already, and force them to disk."""
        content = _join(lines)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if may_be_repeat and content and not self._must_replace and self._path.is_file():
            content = self._unwritten_part(content)
        with self._path.open("wb" if self._must_replace else "ab") as file:
            self._must_replace = False
            file.write(content)
            file.flush()
            if self._path.is_file():  # A device cannot be synced.
                os.fsync(file.fileno())

    def _unwritten_part(self, content: bytes) -> bytes:
        """What is left to write of a page that an earlier attempt may have written up to any byte."""
        with self._path.open("rb") as file:
            file.seek(max(0, self._path.stat().st_size - len(content)))
            file_end = file.read()
        first_line = content[: content.index(b"\n") + 1]
        page_start = file_end.rfind(first_line)
        if page_start < 0:  # At most a part of the first line was written.
            page_start = file_end.rfind(b"\n") + 1
        written = file_end[page_start:]
        if content.startswith(written):
            return content[len(written) :]
        # The file ends with something else, which must not run into the first alert.
        return content if file_end.endswith(b"\n") else b"\n" + content


def _is_writable(path: Path) -> bool:
    """Whether the file can be written, or else created together with its folders."""
    if path.exists():
        return not path.is_dir() and os.access(path, os.W_OK)
    nearest = next(parent for parent in path.absolute().parents if parent.exists())
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def _join(lines: list[AlertLine]) -> bytes:
    return b"".join(line.content + b"\n" for line in lines)

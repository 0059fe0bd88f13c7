"""Where alerts go. A sink that fails raises OSError, and is later given the same lines again."""

import os
import socket
import sys
import time
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlsplit

from fedids.errors import InputError, naming
from fedids_detect.broker import Broker

_PATIENCE_S = 2
_LOCAL_0 = 16 << 3
_SYSLOG_LEVELS = {1: 2, 2: 4, 3: 5}  # Critical, warning and notice.

Lines = list[tuple[int, bytes]]  # Each with its severity.


class Sink(Protocol):
    def send(self, lines: Lines, *, may_be_repeat: bool) -> None: ...


def open_sink(name: str, authority: Path | None, *, afresh: bool) -> Sink:
    if Broker.is_named_by(name):
        return _Topic(Broker(name, authority))
    if name == "syslog" or name.startswith(("syslog:", "syslog+tcp:")):
        return _Syslog(name)
    if "://" in name:
        raise InputError(f"--out {name}: choose a file, -, syslog, syslog://HOST:PORT, syslog+tcp://... or mqtt://...")
    return _Stdout() if name == "-" else _File(Path(name), afresh)


def _joined(lines: Lines) -> bytes:
    return b"".join(line + b"\n" for _, line in lines)


class _Stdout:
    def send(self, lines: Lines, *, may_be_repeat: bool) -> None:
        sys.stdout.buffer.write(_joined(lines))
        sys.stdout.buffer.flush()


class _File:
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


class _Syslog:
    def __init__(self, name: str) -> None:
        try:
            parts = urlsplit(name)
            self._address: Any = (parts.hostname, parts.port or 514) if parts.hostname else "/dev/log"
        except ValueError as error:
            raise InputError(f"--out {name}: write syslog://HOST:PORT") from error
        if name.startswith("syslog:///"):
            self._address = parts.path
        self._kind = socket.SOCK_STREAM if parts.scheme == "syslog+tcp" else socket.SOCK_DGRAM
        with naming(name):
            self._connected().close()

    def send(self, lines: Lines, *, may_be_repeat: bool) -> None:
        host = "" if isinstance(self._address, str) else f"{socket.gethostname()} "
        end = b"\n" * (self._kind == socket.SOCK_STREAM)
        with self._connected() as connection:
            for severity, line in lines:
                start = f"<{_LOCAL_0 + _SYSLOG_LEVELS[severity]}>{time.strftime('%b %e %H:%M:%S')} {host}fedids: "
                connection.sendall(start.encode() + line + end)

    def _connected(self) -> socket.socket:
        is_local = isinstance(self._address, str)
        family, *_, address = (socket.AF_UNIX, self._address) if is_local else socket.getaddrinfo(*self._address)[0]
        connection = socket.socket(family, self._kind)
        connection.settimeout(_PATIENCE_S)
        try:
            connection.connect(address)
        except OSError:
            connection.close()
            raise
        return connection


class _Topic:
    def __init__(self, broker: Broker) -> None:
        if set(broker.topic) & set("#+"):
            raise InputError(f"{broker.name}: alerts need a topic without wildcards")
        self._broker, self._client = broker, broker.client("")
        self._receipts: list[Any] = []
        broker.connect(self._client)

    def send(self, lines: Lines, *, may_be_repeat: bool) -> None:
        if self._broker.problem:
            raise OSError(self._broker.problem)
        # The client itself repeats what it has been given.
        self._receipts += [
            self._client.publish(self._broker.topic, line, 1) for _, line in lines[len(self._receipts) :]
        ]
        try:
            for receipt in self._receipts:
                receipt.wait_for_publish(_PATIENCE_S)
                if not receipt.is_published():
                    raise OSError(f"{self._broker.name}: the broker does not answer")
        except RuntimeError as error:
            self._receipts = []
            raise OSError(f"{self._broker.name}: {error}") from error
        self._receipts = []

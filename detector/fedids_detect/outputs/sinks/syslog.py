"""Alerts to syslog. It has no receipts, so lines count as sent when the network reports no failure."""

import ipaddress
import os
import select
import socket
import time
from abc import abstractmethod
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from fedids.errors import InputError, error_context
from fedids_detect.outputs.sinks.base import Lines, Sink, shortened

_PATIENCE_S = 2
_CLOSING_S = 0.5
_ROUND_TRIP_S = 0.1
_BETWEEN_DATAGRAMS_S = 0.001  # A receiver's buffer holds about a hundred, and it drops the rest without a word.
_LOCAL_0 = 16 << 3
_LEVELS = {1: 2, 2: 4, 3: 5}  # Critical, warning and notice.


def open_syslog(name: str, *, must_be_up: bool) -> Sink:
    try:
        parts = urlsplit(name)
        address = (parts.hostname, parts.port or 514) if parts.hostname else None
    except ValueError as error:
        raise InputError(f"--out {name}: write syslog://HOST:PORT") from error
    is_stream = parts.scheme == "syslog+tcp"
    sink: _Syslog
    if address:
        sink = _Tcp(name, address) if is_stream else _Udp(name, address)
    else:
        path = parts.path if parts.scheme and parts.path.startswith("/") else "/dev/log"
        sink = _Local(name, path, socket.SOCK_STREAM if is_stream else socket.SOCK_DGRAM)
    if must_be_up:
        with error_context(name):
            sink.deliver([])
    return sink


class _Syslog(Sink):
    def __init__(self, name: str, *, names_host: bool) -> None:
        self._name = name
        self._tag = f"{socket.gethostname()} fedids" if names_host else "fedids"

    def send(self, lines: Lines, *, may_be_repeat: bool) -> None:
        header = f"{time.strftime('%b %e %H:%M:%S')} {self._tag}: ".encode()
        messages = [b"<%d>" % (_LOCAL_0 + _LEVELS[severity]) + header + shortened(line) for severity, line in lines]
        try:
            self.deliver(messages)
        except OSError as error:
            raise OSError(f"{self._name}: {error.strerror or error}") from error

    @abstractmethod
    def deliver(self, messages: list[bytes]) -> None: ...


class _Local(_Syslog):
    def __init__(self, name: str, path: str, kind: socket.SocketKind) -> None:
        super().__init__(name, names_host=False)
        self._path, self._kind = path, kind

    def deliver(self, messages: list[bytes]) -> None:
        end = b"\n" if self._kind == socket.SOCK_STREAM else b""
        with socket.socket(socket.AF_UNIX, self._kind) as connection:
            connection.settimeout(_PATIENCE_S)
            connection.connect(self._path)
            for message in messages:
                connection.sendall(message + end)


class _Tcp(_Syslog):
    def __init__(self, name: str, address: tuple[str, int]) -> None:
        super().__init__(name, names_host=True)
        self._address = address

    def deliver(self, messages: list[bytes]) -> None:
        with socket.create_connection(self._address, _PATIENCE_S) as connection:
            if not messages:
                return
            connection.sendall(b"".join(message + b"\n" for message in messages))
            # A receiver that has read everything closes its end, and one that leaves lines unread resets it.
            connection.shutdown(socket.SHUT_WR)
            connection.settimeout(_CLOSING_S)
            with suppress(TimeoutError):
                connection.recv(1)
            _raise_pending_error(connection)


class _Udp(_Syslog):
    """A refusal comes back later, as an ICMP message, and only a socket that is still open hears of it."""

    def __init__(self, name: str, address: tuple[str, int]) -> None:
        super().__init__(name, names_host=True)
        self._address = address
        self._socket: socket.socket | None = None
        self._latest: list[bytes] = []  # Counted as sent, though a refusal may still come.
        self._refused: list[bytes] = []  # Those for which one came.

    def check(self) -> None:
        if self._socket or self._refused:
            self.send([], may_be_repeat=False)

    def deliver(self, messages: list[bytes]) -> None:
        if self._socket:
            self._deliver_by(self._socket, messages)
            return
        # A name may have several addresses, as localhost has, with the receiver on only one.
        found = socket.getaddrinfo(*self._address, type=socket.SOCK_DGRAM)
        for family, *_, address in found if messages or self._refused else ():
            try:
                self._deliver_by(_connected(family, address), messages)
            except OSError:
                if address == found[-1][-1]:
                    raise
            else:
                return

    def _deliver_by(self, connection: socket.socket, messages: list[bytes]) -> None:
        self._socket = connection
        try:
            self._hear_late_refusal(connection)
            if messages := self._refused + messages:
                self._send_all(connection, messages)
                self._latest, self._refused = messages, []
        except OSError:
            connection.close()
            self._socket = None
            raise

    def _hear_late_refusal(self, connection: socket.socket) -> None:
        try:
            _raise_pending_error(connection)
        except OSError:
            self._refused, self._latest = self._refused + self._latest, []
            raise

    def _send_all(self, connection: socket.socket, messages: list[bytes]) -> None:
        for message in messages:
            connection.send(message)
            time.sleep(_BETWEEN_DATAGRAMS_S)
        if not ipaddress.ip_address(connection.getpeername()[0]).is_loopback:
            select.select([connection], [], [], _ROUND_TRIP_S)
        _raise_pending_error(connection)


def _connected(family: socket.AddressFamily, address: Any) -> socket.socket:
    connection = socket.socket(family, socket.SOCK_DGRAM)
    connection.settimeout(_PATIENCE_S)
    try:
        connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


def _raise_pending_error(connection: socket.socket) -> None:
    if code := connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
        raise OSError(code, os.strerror(code))

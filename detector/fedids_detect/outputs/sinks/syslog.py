"""Sinks that send alerts to syslog, in the format of RFC 3164.

Syslog has no receipts, so lines count as sent when the network reports no failure.
"""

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
from fedids_detect.incidents.alarm import Severity
from fedids_detect.outputs.sinks.base import AlertLine, Sink, shorten

_DEFAULT_PORT = 514
_DEFAULT_SOCKET = "/dev/log"
_TIMEOUT_S = 2
_CLOSING_WAIT_S = 0.5
_REFUSAL_WAIT_S = 0.1  # For an ICMP message to come back from another machine.
_BETWEEN_DATAGRAMS_S = 0.001  # A receiver's buffer holds about a hundred, and it drops the rest without a word.
_FACILITY_LOCAL0 = 16 << 3
_SYSLOG_LEVELS = {Severity.HIGH: 2, Severity.MEDIUM: 4, Severity.LOW: 5}  # Critical, warning and notice.


def open_syslog(name: str, *, must_be_up: bool) -> Sink:
    """Open `syslog`, `syslog://HOST:PORT` or `syslog:///SOCKET`. With `syslog+tcp`, it is a stream.

    Raises:
        InputError: If the name is malformed, or if the receiver `must_be_up` and is known to be down.
    """
    try:
        url = urlsplit(name)
        address = (url.hostname, url.port or _DEFAULT_PORT) if url.hostname else None
    except ValueError as error:
        raise InputError(f"--out {name}: write syslog://HOST:PORT") from error
    is_stream = url.scheme == "syslog+tcp"
    sink: _SyslogSink
    if address:
        sink = _TcpSink(name, address) if is_stream else _UdpSink(name, address)
    else:
        path = url.path if url.scheme and url.path.startswith("/") else _DEFAULT_SOCKET
        sink = _UnixSink(name, path, socket.SOCK_STREAM if is_stream else socket.SOCK_DGRAM)
    if must_be_up:
        with error_context(name):
            sink.deliver([])
    return sink


class _SyslogSink(Sink):
    def __init__(self, name: str, *, names_host: bool) -> None:
        self._name = name
        self._tag = f"{socket.gethostname()} fedids" if names_host else "fedids"

    def send(self, lines: list[AlertLine], *, may_be_repeat: bool) -> None:
        timestamp = time.strftime("%b %e %H:%M:%S")
        messages = []
        for line in lines:
            priority = _FACILITY_LOCAL0 + _SYSLOG_LEVELS[line.severity]
            messages.append(f"<{priority}>{timestamp} {self._tag}: ".encode() + shorten(line.content))
        try:
            self.deliver(messages)
        except OSError as error:
            raise OSError(f"{self._name}: {error.strerror or error}") from error

    @abstractmethod
    def deliver(self, messages: list[bytes]) -> None:
        """Transmit whole syslog messages. Without any, it only tests the receiver, as far as the transport can."""


class _UnixSink(_SyslogSink):
    """The machine's own syslog daemon, which adds the host's name itself."""

    def __init__(self, name: str, path: str, kind: socket.SocketKind) -> None:
        super().__init__(name, names_host=False)
        self._path = path
        self._kind = kind

    def deliver(self, messages: list[bytes]) -> None:
        terminator = b"\n" if self._kind == socket.SOCK_STREAM else b""
        with socket.socket(socket.AF_UNIX, self._kind) as connection:
            connection.settimeout(_TIMEOUT_S)
            connection.connect(self._path)
            for message in messages:
                connection.sendall(message + terminator)


class _TcpSink(_SyslogSink):
    """One connection for each page, since the way in which it closes is the only sign that the page arrived."""

    def __init__(self, name: str, address: tuple[str, int]) -> None:
        super().__init__(name, names_host=True)
        self._address = address

    def deliver(self, messages: list[bytes]) -> None:
        with socket.create_connection(self._address, _TIMEOUT_S) as connection:
            if not messages:
                return
            connection.sendall(b"".join(message + b"\n" for message in messages))
            # A receiver that has read everything closes its end, and one that leaves lines unread resets it.
            connection.shutdown(socket.SHUT_WR)
            connection.settimeout(_CLOSING_WAIT_S)
            with suppress(TimeoutError):
                connection.recv(1)
            _raise_pending_error(connection)


class _UdpSink(_SyslogSink):
    """A refusal comes back later, as an ICMP message, and only a socket that is still open hears of it."""

    def __init__(self, name: str, address: tuple[str, int]) -> None:
        super().__init__(name, names_host=True)
        self._address = address
        self._socket: socket.socket | None = None
        self._last_sent: list[bytes] = []  # Counted as sent, though a refusal may still come.
        self._refused: list[bytes] = []  # Those for which one came. They go out again before any others.

    def check(self) -> None:
        if self._socket or self._refused:
            self.send([], may_be_repeat=False)

    def deliver(self, messages: list[bytes]) -> None:
        if self._socket:
            self._deliver_through(self._socket, messages)
            return
        # A name may have several addresses, as localhost has, with the receiver on only one.
        resolved = socket.getaddrinfo(*self._address, type=socket.SOCK_DGRAM)
        if not messages and not self._refused:
            return
        for attempt, (family, *_, address) in enumerate(resolved, start=1):
            try:
                self._deliver_through(_connect_udp(family, address), messages)
                return
            except OSError:
                if attempt == len(resolved):
                    raise

    def _deliver_through(self, connection: socket.socket, messages: list[bytes]) -> None:
        """Keep the socket open if this succeeds, and close it otherwise."""
        self._socket = connection
        try:
            self._check_for_late_refusal(connection)
            if waiting := self._refused + messages:
                _send_datagrams(connection, waiting)
                self._last_sent = waiting
                self._refused = []
        except OSError:
            connection.close()
            self._socket = None
            raise

    def _check_for_late_refusal(self, connection: socket.socket) -> None:
        try:
            _raise_pending_error(connection)
        except OSError:
            self._refused += self._last_sent
            self._last_sent = []
            raise


def _connect_udp(family: socket.AddressFamily, address: Any) -> socket.socket:
    connection = socket.socket(family, socket.SOCK_DGRAM)
    connection.settimeout(_TIMEOUT_S)
    try:
        connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


def _send_datagrams(connection: socket.socket, messages: list[bytes]) -> None:
    for message in messages:
        connection.send(message)
        time.sleep(_BETWEEN_DATAGRAMS_S)
    peer_host, *_ = connection.getpeername()
    if not ipaddress.ip_address(peer_host).is_loopback:
        select.select([connection], [], [], _REFUSAL_WAIT_S)
    _raise_pending_error(connection)


def _raise_pending_error(connection: socket.socket) -> None:
    if code := connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
        raise OSError(code, os.strerror(code))

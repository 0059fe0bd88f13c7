"""A TCP connection, with TLS or without, that is emptied even while its owner is busy."""

import queue
import socket
import ssl
import sys
import threading
import time
from contextlib import suppress

PATIENCE_S = 5
_CHUNK_BYTES = 1 << 20
_MAX_TAKEN_BYTES = 2 << 20
_MAX_HELD_BYTES = 128 << 20  # Then the socket is left unread, and the other end has to hold the rest.


class Connection:
    """Its thread only moves raw bytes into memory, since any more work there would compete with the owner's."""

    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None) -> None:
        self._socket = socket.create_connection((host, port), PATIENCE_S)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        _enlarge_receive_buffer(self._socket)
        self._chunks: queue.SimpleQueue[bytes] = queue.SimpleQueue()  # An empty one is the last.
        self._received_bytes = self._taken_bytes = 0
        self._has_ended = self._is_closed = False
        self._encrypted_in, self._encrypted_out = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = tls.wrap_bio(self._encrypted_in, self._encrypted_out, server_hostname=host) if tls else None
        threading.Thread(target=self._drain, daemon=True).start()
        try:
            if self._tls:
                self._shake_hands(self._tls)
        except OSError:
            self.close()
            raise

    def send(self, content: bytes) -> None:
        if self._tls:
            self._tls.write(content)
            content = self._encrypted_out.read()
        self._socket.sendall(content)

    def receive(self, wait_s: float) -> bytes:
        """What has arrived, which may be nothing. The connection's end is an error once all before it was taken."""
        content = self._take(wait_s)
        if not self._tls:
            return content
        self._encrypted_in.write(content)
        parts = []
        with suppress(ssl.SSLWantReadError, ssl.SSLZeroReturnError):
            while part := self._tls.read(1 << 14):
                parts.append(part)
        return b"".join(parts)

    def close(self) -> None:
        self._is_closed = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # Wakes the thread.
        self._socket.close()

    def _shake_hands(self, tls: ssl.SSLObject) -> None:
        while True:
            try:
                tls.do_handshake()
            except ssl.SSLWantReadError:
                self._socket.sendall(self._encrypted_out.read())
                if not self._encrypted_in.write(self._take(PATIENCE_S)):
                    raise TimeoutError("it does not answer in TLS") from None
            else:
                return

    def _take(self, wait_s: float) -> bytes:
        content = bytearray()
        with suppress(queue.Empty):
            while not self._has_ended and len(content) < _MAX_TAKEN_BYTES:
                chunk = self._chunks.get(timeout=0 if content else wait_s)
                self._has_ended = not chunk
                content += chunk
        if self._has_ended and not content:
            raise ConnectionResetError("the broker has closed the connection")
        self._taken_bytes += len(content)
        return bytes(content)

    def _drain(self) -> None:
        with suppress(OSError):
            while not self._is_closed:
                if self._received_bytes - self._taken_bytes > _MAX_HELD_BYTES:
                    time.sleep(0.05)
                    continue
                with suppress(TimeoutError):
                    if not (chunk := self._socket.recv(_CHUNK_BYTES)):
                        break
                    self._received_bytes += len(chunk)
                    self._chunks.put(chunk)
        self._chunks.put(b"")


def _enlarge_receive_buffer(connection: socket.socket) -> None:
    """Mosquitto drops messages behind a full socket, so the kernel must hold a burst while this process waits its turn.

    Linux grows the buffer to fit a low-water mark, up to `tcp_rmem`. SO_RCVBUF would stop at the far lower `rmem_max`.
    """
    if sys.platform == "linux":
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, _MAX_HELD_BYTES)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1)

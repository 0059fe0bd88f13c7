"""A TCP connection, with TLS or without, whose socket is emptied even while its owner is busy."""

import queue
import socket
import ssl
import sys
import threading
import time
from contextlib import suppress

TIMEOUT_S = 5
_CHUNK_BYTES = 1 << 20
_TLS_RECORD_BYTES = 1 << 14
_MAX_BYTES_PER_RECEIVE = 2 << 20
_MAX_HELD_BYTES = 128 << 20  # Then the socket is left unread, and the other end has to hold the rest.
_FULL_PAUSE_S = 0.05
_END = b""  # The last chunk.


class Connection:
    """A thread moves raw bytes from the socket into memory.

    Any more work in that thread would compete with the owner's, so even decryption is left to `receive`. Every method
    but `close` raises OSError on failure.
    """

    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None) -> None:
        self._socket = socket.create_connection((host, port), TIMEOUT_S)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        _enlarge_receive_buffer(self._socket)
        self._chunks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        # Each count has one thread that writes it, so they need no lock.
        self._received_bytes = 0
        self._taken_bytes = 0
        self._has_ended = False
        self._is_closed = False
        self._encrypted_in = ssl.MemoryBIO()
        self._encrypted_out = ssl.MemoryBIO()
        self._tls = tls.wrap_bio(self._encrypted_in, self._encrypted_out, server_hostname=host) if tls else None

        threading.Thread(target=self._drain_socket, daemon=True).start()
        try:
            if self._tls:
                self._handshake(self._tls)
        except OSError:
            self.close()
            raise

    def send(self, content: bytes) -> None:
        """Send all of `content`."""
        if self._tls:
            self._tls.write(content)
            content = self._encrypted_out.read()
        self._socket.sendall(content)

    def receive(self, wait_s: float) -> bytes:
        """What has arrived, or arrives within `wait_s` seconds, which may be nothing.

        Raises:
            ConnectionResetError: If the connection has ended, and everything before its end has been received.
        """
        content = self._take_chunks(wait_s)
        if not self._tls:
            return content
        self._encrypted_in.write(content)
        records = []
        with suppress(ssl.SSLWantReadError, ssl.SSLZeroReturnError):
            while record := self._tls.read(_TLS_RECORD_BYTES):
                records.append(record)
        return b"".join(records)

    def close(self) -> None:
        """Close the socket, which ends the thread."""
        self._is_closed = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # Wakes the thread.
        self._socket.close()

    def _handshake(self, tls: ssl.SSLObject) -> None:
        while True:
            try:
                tls.do_handshake()
                return
            except ssl.SSLWantReadError:
                self._socket.sendall(self._encrypted_out.read())
                answer = self._take_chunks(TIMEOUT_S)
                if not answer:
                    raise TimeoutError("it does not answer in TLS") from None
                self._encrypted_in.write(answer)

    def _take_chunks(self, wait_s: float) -> bytes:
        content = bytearray()
        with suppress(queue.Empty):
            while not self._has_ended and len(content) < _MAX_BYTES_PER_RECEIVE:
                chunk = self._chunks.get(timeout=0 if content else wait_s)
                self._has_ended = chunk == _END
                content += chunk
        if self._has_ended and not content:
            raise ConnectionResetError("the broker has closed the connection")
        self._taken_bytes += len(content)
        return bytes(content)

    def _drain_socket(self) -> None:
        while not self._is_closed:
            if self._received_bytes - self._taken_bytes > _MAX_HELD_BYTES:
                time.sleep(_FULL_PAUSE_S)
                continue
            try:
                chunk = self._socket.recv(_CHUNK_BYTES)
            except TimeoutError:
                continue
            except OSError:
                break
            if not chunk:
                break
            self._received_bytes += len(chunk)
            self._chunks.put(chunk)
        self._chunks.put(_END)


def _enlarge_receive_buffer(connection: socket.socket) -> None:
    """Mosquitto drops messages behind a full socket, so the kernel must hold a burst while this process waits its turn.

    Linux grows the buffer to fit a low-water mark, up to `tcp_rmem`. SO_RCVBUF would stop at the far lower `rmem_max`.
    """
    if sys.platform == "linux":
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, _MAX_HELD_BYTES)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1)

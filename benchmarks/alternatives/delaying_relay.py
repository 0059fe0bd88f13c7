"""A TCP relay on loopback that stands in for a long link."""

import asyncio
import threading
from asyncio import StreamReader, StreamWriter
from contextlib import suppress

_BUFFER_BYTES = 1 << 22


class DelayingRelay:
    """Listens on a port of 127.0.0.1 until the process ends. It delays every byte, and counts them.

    Attributes:
        target: The host and port to which new connections are relayed.
        relayed_bytes: In both directions, since the target was set.
    """

    def __init__(self, port: int, one_way_s: float) -> None:
        self.target = ("", 0)
        self.relayed_bytes = 0
        self._one_way_s = one_way_s
        threading.Thread(target=asyncio.run, args=[self._serve(port)], daemon=True).start()

    def point_at(self, host: str, port: int) -> None:
        """Set the target, and count from 0."""
        self.target = (host, port)
        self.relayed_bytes = 0

    async def _serve(self, port: int) -> None:
        server = await asyncio.start_server(self._relay, "127.0.0.1", port, limit=_BUFFER_BYTES)
        await server.serve_forever()

    async def _relay(self, reader: StreamReader, writer: StreamWriter) -> None:
        with suppress(OSError):  # The target may not be listening yet. Its clients try again.
            far_reader, far_writer = await asyncio.open_connection(*self.target, limit=_BUFFER_BYTES)
            await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))
        writer.close()

    async def _copy(self, reader: StreamReader, writer: StreamWriter) -> None:
        loop = asyncio.get_running_loop()
        while chunk := await reader.read(_BUFFER_BYTES):
            self.relayed_bytes += len(chunk)
            loop.call_later(self._one_way_s, writer.write, chunk)
        loop.call_later(self._one_way_s, writer.close)

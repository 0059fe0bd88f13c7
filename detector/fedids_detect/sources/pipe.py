"""Records from standard input or a named pipe."""

import os
import select
from collections.abc import Iterator

from fedids.errors import InputError, error_context
from fedids.readers.decoder import Decoder
from fedids.readers.flow_buffer import FlowBuffer
from fedids.readers.formats.base import Batch, SchemaCheck
from fedids.readers.table_files import BLOCK_BYTES
from fedids_detect.sources.base import IDLE_S, Read, Source, foreign_input_reason, split_whole_lines

_STDIN = 0
_REFILL_S = 0.002  # A fast writer refills the pipe in this time, so that batches are large when there is much to do.


class PipeSource(Source):
    """A pipe has no position to store: what was read but not committed before a crash is gone."""

    def __init__(self, name: str, check_schema: SchemaCheck) -> None:
        """`name` is the path of a named pipe, or `-`."""
        self._name = "standard input" if name == "-" else name
        self._decoder = Decoder(check_schema, rows_are_lines=True)
        with error_context(name):
            # Without O_NONBLOCK, opening would wait for a writer, and the detector would show no health meanwhile.
            self._descriptor = _STDIN if name == "-" else os.open(name, os.O_RDONLY | os.O_NONBLOCK)
        self._partial_line = b""
        self._has_had_header = False
        self._is_closed = False

    def read(self) -> Iterator[Read]:
        """Read until the writer closes the pipe. It raises InputError if the first lines are not for this model."""
        buffer = FlowBuffer()
        while not self._is_closed:
            buffer.add(self._decode(self._read_lines()))
            batches = buffer.take() if self._is_closed or buffer.is_ready() else []
            yield batches or None

    def _decode(self, lines: bytes) -> list[Batch]:
        batches = list(self._decoder.feed(lines))
        if not self._has_had_header:
            if reason := foreign_input_reason(self._decoder, batches):
                raise InputError(f"{self._name}: {reason}")
            self._has_had_header = bool(self._decoder.header)
        return batches

    def _read_lines(self) -> bytes:
        """The whole lines that have arrived, or everything once the pipe is closed."""
        content = self._partial_line + self._read_available()
        if self._is_closed:
            return content
        lines, self._partial_line = split_whole_lines(content)
        return lines

    def _read_available(self) -> bytes:
        content = bytearray()
        wait_s = IDLE_S
        while len(content) < BLOCK_BYTES:
            readable, _, _ = select.select([self._descriptor], [], [], wait_s)
            if not readable:
                break
            chunk = os.read(self._descriptor, BLOCK_BYTES)
            if not chunk:
                self._is_closed = True
                break
            content += chunk
            is_writer_fast = len(chunk) >= select.PIPE_BUF
            wait_s = _REFILL_S if is_writer_fast else 0
        return bytes(content)

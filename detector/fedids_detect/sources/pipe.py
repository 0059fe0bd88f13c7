"""Standard input, or a named pipe."""

import os
import select
from collections.abc import Iterator

from fedids.errors import InputError, error_context
from fedids.readers.decoder import Decoder
from fedids.readers.flow_buffer import FlowBuffer
from fedids.readers.formats.base import Batch, SchemaCheck
from fedids.readers.table_files import BLOCK_BYTES
from fedids_detect.sources.base import IDLE_S, Source, whole_lines, why_foreign


class PipeSource(Source):
    def __init__(self, name: str, complaint: SchemaCheck) -> None:
        self._name, self._decoder = "standard input" if name == "-" else name, Decoder(complaint, rows_are_lines=True)
        with error_context(name):
            # Without O_NONBLOCK, opening would wait for a writer, and the detector would show no health meanwhile.
            self._descriptor = 0 if name == "-" else os.open(name, os.O_RDONLY | os.O_NONBLOCK)

    def read(self) -> Iterator[list[Batch] | None]:
        gathering, rest = FlowBuffer(), b""
        is_known = has_ended = False
        while not has_ended:
            arrived, has_ended = self._available()
            lines, rest = (rest + arrived, b"") if has_ended else whole_lines(rest + arrived)
            batches = list(self._decoder.feed(lines))
            if not is_known and (reason := why_foreign(self._decoder, batches)):
                raise InputError(f"{self._name}: {reason}")
            is_known = is_known or bool(self._decoder.header)
            gathering.add(batches)
            ready = gathering.take() if has_ended or gathering.is_ready() else []
            yield ready or None

    def _available(self) -> tuple[bytes, bool]:
        """And whether the pipe has closed."""
        parts, size = list[bytes](), 0
        # The short wait lets a fast writer refill the pipe, so that batches are large when there is much to do.
        while size < BLOCK_BYTES and select.select([self._descriptor], [], [], _wait_s(parts))[0]:
            parts.append(os.read(self._descriptor, BLOCK_BYTES))
            size += len(parts[-1])
            if not parts[-1]:
                return b"".join(parts), True
        return b"".join(parts), False


def _wait_s(parts: list[bytes]) -> float:
    return IDLE_S if not parts else 0.002 * (len(parts[-1]) >= select.PIPE_BUF)

"""Tables that are written once and read several times, and may not fit in memory."""

import tempfile
from collections.abc import Iterator

import pyarrow as pa

from fedids.errors import error_context

_PACKED = pa.ipc.IpcWriteOptions(compression="lz4")


class Spool:
    """Its file has no name, so nobody else can open it, and nothing is left of it after a crash."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._starts: list[int] = []

    def add(self, table: pa.Table) -> None:
        """Only before the first reading."""
        if len(table):
            self._starts.append(self._file.tell())
            with (
                error_context(tempfile.gettempdir()),
                pa.ipc.new_stream(self._file, table.schema, options=_PACKED) as writer,
            ):
                writer.write_table(table.combine_chunks())
                self._file.flush()

    def __iter__(self) -> Iterator[pa.Table]:
        for start in self._starts:
            self._file.seek(start)
            yield pa.ipc.open_stream(self._file).read_all()

    def close(self) -> None:
        self._file.close()

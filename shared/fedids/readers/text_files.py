"""Reading a whole text file through the decoder. Unlike a live stream, a file is refused for its bad lines."""

from collections.abc import Iterator
from typing import IO

from fedids.errors import InputError, NoRowsError, quoted
from fedids.flows.sensors import SENSORS, Output
from fedids.limits import MAX_LINE_BYTES
from fedids.readers.decoder import Decoder
from fedids.readers.file_info import FileInfo
from fedids.readers.formats import jsonl, zeek
from fedids.readers.formats.base import Batch, LineFault, Origin, Rejected

# The formats that are a sensor's own output.
LOG_FORMATS = (
    zeek.FORMAT,
    jsonl.ZEEK_JSON,
    jsonl.EVE,
    *(sensor.name for sensor in SENSORS if sensor.output in (Output.CSV, Output.JSON_LINES)),
)
NO_ROWS = "it has a header but no rows"

# A sensor leaves a torn line behind when it crashes, but many of them mean that the file is not its output.
ROWS_FOR_A_TORN_LINE = 100
_EXTRA_TORN_LINES = 3
_NO_FLOW_EVENTS = "it has no flow events of Suricata, and no lines of Zeek's 'conn' log"


def read_blocks(stream: IO[bytes], block_bytes: int) -> Iterator[bytes]:
    """Blocks of at least this size, each extended to the end of a row, where a quoted cell may span lines.

    Raises:
        InputError: A line is too long.
    """
    while block := stream.read(block_bytes):
        tail = stream.readline(MAX_LINE_BYTES)
        quotes = tail.count(b'"')
        if b'"' in block:  # Searching is far faster than counting.
            quotes += block.count(b'"')
        while quotes % 2 and len(tail) < MAX_LINE_BYTES // 2:
            line = stream.readline(MAX_LINE_BYTES)
            if not line:
                break
            tail += line
            quotes += line.count(b'"')
        if len(tail) >= MAX_LINE_BYTES:
            raise InputError(f"a line {LineFault.TOO_LONG.value}")
        yield block + tail


class TextFileReader:
    """Reads one file, and counts its rows and its skipped lines.

    Args:
        origin: Where the file comes from, if it is a CSV.
        may_be_growing: Whether a sensor may still be writing it, so that half a last line is no error.
    """

    def __init__(self, origin: Origin, *, may_be_growing: bool) -> None:
        self._decoder = Decoder(origin=origin)
        self._may_be_growing = may_be_growing
        self._info = FileInfo(format="")
        self._row_count = 0

    def batches(self, stream: IO[bytes], block_bytes: int) -> Iterator[Batch]:
        """The batches that have rows. Each one's `skipped` has every line that was left out since the one before.

        Raises:
            InputError: A line cannot be read, and is not one of a few torn lines in a sensor's log.
            NoRowsError: The file has no rows.
        """
        skipped: list[int] = []
        for block in read_blocks(stream, block_bytes):
            batches = list(self._decoder.feed(block))
            rejected = [line for batch in batches for line in batch.rejected]
            self._count(block, batches)
            if rejected:
                self._check_torn_lines(block, rejected)
            skipped += [line.number for line in rejected]
            skipped += [number for batch in batches for number in batch.skipped]
            for batch in batches:
                if len(batch.table):
                    yield Batch(batch.format, self._info.attach_to(batch.table), lines=batch.lines, skipped=skipped)
                    skipped = []
        if self._row_count == 0:
            is_json = self._decoder.header == jsonl.JsonLayout.header
            raise NoRowsError(self._decoder.header_problem or (_NO_FLOW_EVENTS if is_json else NO_ROWS))

    def _count(self, block: bytes, batches: list[Batch]) -> None:
        self._row_count += sum(len(batch.table) for batch in batches)
        self._info = FileInfo(
            format=next((batch.format for batch in batches if len(batch.table)), self._info.format),
            torn_lines=self._info.torn_lines + sum(len(batch.rejected) for batch in batches),
            non_records=self._info.non_records + sum(len(batch.skipped) + batch.other_events for batch in batches),
            is_open_ended=not block.endswith((b"\n", b"\r")),
        )

    def _check_torn_lines(self, block: bytes, rejected: list[Rejected]) -> None:
        max_torn_lines = _EXTRA_TORN_LINES + self._row_count // ROWS_FOR_A_TORN_LINE
        if self._info.format not in LOG_FORMATS or self._info.torn_lines > max_torn_lines:
            raise self._refusal(block, rejected)
        is_cut_off = self._info.is_open_ended and block.endswith(rejected[-1].line.encode())
        if is_cut_off and not self._may_be_growing:
            raise self._refusal(block, rejected[-1:])

    def _refusal(self, block: bytes, rejected: list[Rejected]) -> InputError:
        """The error that names the most basic cause."""
        faults = {line.fault for line in rejected}
        if LineFault.NOT_UTF8 in faults:
            return InputError(f"it {LineFault.NOT_UTF8.value}")
        if LineFault.TOO_LONG in faults:
            return InputError(f"a line {LineFault.TOO_LONG.value}")
        if self._decoder.header_problem and not self._decoder.header:
            return InputError(self._decoder.header_problem)
        first = rejected[0]
        is_last_line = block.rstrip().endswith(first.line.rstrip().encode())
        subject = "it is cut off: its last line" if is_last_line else "a line"
        return InputError(f"{subject} {first.reason}: {quoted(first.line)}")

"""CSV as sensors write it and as people save it: any usual separator, titles above the header, decimal commas."""

import re
from collections.abc import Iterator
from dataclasses import replace

from fedids.errors import InputError
from fedids.flows.sensors import Output, describe_unusable_output, recognise
from fedids.parsing.cells import as_number, normalise_text
from fedids.readers.formats import totals
from fedids.readers.formats.base import Batch, FoundHeader, Origin
from fedids.readers.formats.csv_dialect import SAMPLE_ROWS, SEPARATOR_NAMES, Dialect, detect_dialect
from fedids.readers.formats.fields import UNSET, split_fields
from fedids.readers.formats.header import column_names
from fedids.readers.formats.lines import line_end
from fedids.readers.formats.number_format import NumberFormat

_SAMPLE_BYTES = 1 << 20
_SAMPLE_LINES = 10 * SAMPLE_ROWS  # A row may span lines, and empty lines are no rows.
_SEARCHED_NAMES = 2  # A repeated header is sought by its longest names. One of them may have been changed.
# A name that occurs more often than this, within so many bytes, is also a common value.
_MAX_NAME_REPEATS = 2
_NAME_REPEAT_BYTES = 10_000


class DelimitedLayout:
    """The separator and the columns of one CSV header.

    Attributes:
        header: The header's line.
        names: The normalised column names.
    """

    def __init__(self, header: bytes, dialect: Dialect, origin: Origin) -> None:
        if all(as_number(normalise_text(name)) is not None for name in dialect.header):
            raise InputError("its first row holds numbers, not the columns' names")
        self.header = header
        self.names = column_names(dialect.header)
        self._separator = dialect.separator
        self._number_format = NumberFormat(dialect.separator)

        self._written_names = {name.strip() for name in dialect.header} - {""}
        longest_first = sorted(self._written_names, key=lambda name: (-len(name), name))
        self._searched_names = [name.encode() for name in longest_first[:_SEARCHED_NAMES]]

        ignorable = rf'[\s"{dialect.separator}\x1a]*'  # Empty cells, or the mark with which DOS ends a file.
        sensor = recognise(self.names)
        if sensor and sensor.output is Output.CSV:
            self._format = sensor.name
            self._origin = Origin.LIVE  # A sensor's format is fixed, so nothing is guessed about its numbers.
            self._find_non_flows = sensor.find_non_flows
            if sensor.footer:
                ignorable += f"|{sensor.footer}"
        else:
            self._format = f"CSV with {SEPARATOR_NAMES[dialect.separator]}"
            self._origin = origin
            self._find_non_flows = None
        self._ignorable = re.compile(ignorable)

    def next_header(self, block: bytes) -> int:
        """See `Layout`. A header comes again where files were joined, or where a writer changed its columns."""
        for name in self._searched_names:
            offset = block.find(name)
            while offset >= 0:
                start = block.rfind(b"\n", 0, offset) + 1
                end = line_end(block, offset)
                if self._is_header(block[start:end]):
                    return start
                if block.count(name, end, end + _NAME_REPEAT_BYTES) > _MAX_NAME_REPEATS:
                    break
                offset = block.find(name, end)
        return len(block)

    def parse(self, block: bytes) -> Iterator[Batch]:
        """See `Layout`."""
        batch = split_fields(
            block,
            self.names,
            self._separator,
            quoted=True,
            is_ignorable=lambda line: bool(self._ignorable.fullmatch(line)),
            null_values=[""] if self._origin is Origin.TYPED else UNSET,
        )
        batch = replace(batch, format=self._format)
        if self._find_non_flows:
            batch = batch.skip_rows(self._find_non_flows(batch.table))
        elif self._origin is Origin.SAVED:
            batch = replace(batch, table=self._number_format.standardise(batch.table))
            batch = batch.skip_rows(totals.totals_in_sheet(batch.table))
        elif self._origin is Origin.LIVE:
            batch = batch.reject_rows(totals.totals_anywhere(batch.table), "is a total, not a record", self._separator)
        yield batch

    def _is_header(self, line: bytes) -> bool:
        """Whether the line holds over half of this layout's names."""
        cells = {cell.strip().strip('"') for cell in line.decode().split(self._separator)}
        return len(cells & self._written_names) > len(self.names) / 2


def find_header(block: bytes, origin: Origin) -> FoundHeader | None:
    """The layout of a block that begins a CSV, or None if it holds no row.

    Raises:
        InputError: The header is faulty, or is that of a sensor's output that cannot be used.
    """
    sample = block[: line_end(block, _SAMPLE_BYTES)].splitlines(keepends=True)[:_SAMPLE_LINES]
    lines = [line.decode() for line in sample]
    if not lines:
        return None
    if problem := describe_unusable_output(lines[0]):
        raise InputError(problem)
    dialect = detect_dialect(lines)
    if dialect is None:
        return None
    above_rows = sample[: dialect.header_end]
    return FoundHeader(DelimitedLayout(above_rows[-1], dialect, origin), sum(map(len, above_rows)))

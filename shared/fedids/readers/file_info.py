"""What is known of the file that a table came from. It travels with the table, in its schema's metadata."""

from typing import NamedTuple, Self

import orjson
import pyarrow as pa

_METADATA_KEY = b"file_info"


class FileInfo(NamedTuple):
    """A file, as far as it has been read.

    Attributes:
        format: The format's name for users, such as "Zeek log".
        torn_lines: How many lines could not be read, and were skipped.
        non_records: How many lines were read, but are totals, traffic without IP or other events.
        is_open_ended: Whether the last line lacks its line end, and so may be cut off.
    """

    format: str
    torn_lines: int = 0
    non_records: int = 0
    is_open_ended: bool = False

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        """For a table from `fedids.readers.table_files`, or for some of its rows."""
        return cls(**orjson.loads(table.schema.metadata[_METADATA_KEY]))

    def attach_to(self, table: pa.Table) -> pa.Table:
        """The table with this as its only metadata."""
        return table.replace_schema_metadata({_METADATA_KEY: orjson.dumps(self._asdict())})

    def notes(self) -> list[str]:
        """Sentences for the user on the lines that were skipped."""
        notes = []
        if self.torn_lines:
            notes.append(f"{self.torn_lines:,} torn lines were skipped.")
        if self.non_records:
            notes.append(
                f"{self.non_records:,} lines were passed over,"
                " as they are totals, traffic without IP, or events other than flows."
            )
        return notes

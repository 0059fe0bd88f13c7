"""The files in which a running site leaves its state for `fedids status`."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from fedids.errors import InputError
from fedids.storage.versioned_json import Stored

CONNECTION_FILE = "connection.json"
_DATA_FILE = "data.json"


class ConnectionStatus(Stored):
    """connection.json: whether the site is connected to its coordinator, and the log's last line about that."""

    is_connected: bool
    line: str


class DataStatus(Stored):
    """data.json: the result of the last attempt to read the site's policy and data.

    Attributes:
        files_stamp: A hash of the files' stamps, from before they were read.
        took_s: How long the reading took.
        problem: Why they cannot be read.
        misfit: Why they cannot be used together with the other sites' data, although they can be read.
        not_shared: A line about each name that the site holds back.
        matched_lists: The hash of the label lists at the last reading that went well.
    """

    files_stamp: Annotated[str, Field(alias="files")]
    took_s: float
    problem: str | None = None
    misfit: str | None = None
    not_shared: tuple[str, ...] = ()
    matched_lists: str | None = None

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """None if the file is missing or damaged. The next reading replaces it."""
        try:
            return cls.read(folder / _DATA_FILE)
        except InputError:
            return None

    def save(self, folder: Path) -> None:
        """Write it into a site's folder."""
        self.write(folder / _DATA_FILE)

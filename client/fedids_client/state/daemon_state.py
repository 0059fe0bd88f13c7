"""What a running site tells `fedids status`."""

from pathlib import Path
from typing import ClassVar, Self

from fedids.errors import InputError
from fedids.storage.versioned_json import Stored


class ConnectionStatus(Stored):
    is_connected: bool
    line: str


class DataStatus(Stored):
    """What came of the last attempt to read the site's policy and data."""

    name: ClassVar[str] = "data.json"

    files: str  # A stamp of their sizes and times.
    took_s: float
    problem: str | None = None  # They cannot be read.
    misfit: str | None = None  # They can, but not together with the other sites'.
    not_shared: tuple[str, ...] = ()
    matched_lists: str | None = None  # `Policy.lists_checksum` at the last reading that went well.

    @classmethod
    def of(cls, folder: Path) -> Self | None:
        try:
            return cls.read(folder / cls.name)
        except InputError:  # The next reading replaces it.
            return None


def lists_have_matched(folder: Path, checksum: str) -> bool:
    """If the very same list matches no row now, its logs have aged out, which is no fault."""
    if last := DataStatus.of(folder):
        return last.matched_lists == checksum
    return (folder / "models.json").exists()  # The first release kept no readings, but it has trained.

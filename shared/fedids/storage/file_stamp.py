"""Noticing that a file has changed, without reading it."""

from pathlib import Path
from typing import NamedTuple


class FileStamp(NamedTuple):
    """It differs after a file was written or replaced, or got another owner or other permissions."""

    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int


def file_stamp(path: Path) -> FileStamp | None:
    """None if the file is missing or out of reach."""
    try:
        status = path.stat()
    except OSError:
        return None
    return FileStamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

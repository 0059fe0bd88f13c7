"""One long-lived process to a folder."""

import fcntl
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fedids.errors import InputError


def is_running(folder: Path, lock: str = "running.lock") -> bool:
    """It needs no right to write, and leaves no lock file behind that the service's own user could not open."""
    try:
        with (folder / lock).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


@contextmanager
def running(folder: Path, lock: str = "running.lock") -> Iterator[None]:
    """SIGTERM unwinds the block, so that no half-written file stays behind."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        with FileLock(folder / lock, timeout=2):
            yield
    except Timeout as error:
        raise InputError(f"{folder}: another fedids process is already running there") from error

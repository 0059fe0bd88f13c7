"""A lock file that lets only one long-lived process work in a folder."""

import fcntl
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fedids.errors import InputError

_LOCK_NAME = "running.lock"
_TIMEOUT_S = 2  # Another process may hold the lock for a moment, in `is_running`.


def is_running(folder: Path, lock: str = _LOCK_NAME) -> bool:
    """Whether a process holds the folder's lock.

    This needs no right to write, and leaves no lock file behind that the service's own user could not open.
    """
    try:
        with (folder / lock).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


@contextmanager
def running(folder: Path, lock: str = _LOCK_NAME) -> Iterator[None]:
    """Hold the folder's lock for the block. SIGTERM unwinds the block, so that no half-written file stays behind.

    Raises:
        InputError: Another process holds the lock.
    """
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        with FileLock(folder / lock, timeout=_TIMEOUT_S):
            yield
    except Timeout as error:
        raise InputError(f"{folder}: another fedids process is already running there") from error

"""Writing files so that a failure leaves nothing half-written."""

import errno
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from fedids.errors import InputError, error_context

_NO_SPACE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Write to a temporary file beside `path`, and rename it to `path` only if the block ends without an error.

    Missing folders are created. A pipe or a device cannot be replaced, so it is written directly.

    Args:
        path: The file to create or replace.
        mode: The new file's permissions, less the umask.
    """
    if path.exists() and not path.is_file() and not path.is_dir():
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    temporary = target.with_name(f".{target.name}.{os.getpid()}.part")
    with error_context(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        file = open(temporary, "wb", opener=partial(os.open, mode=mode))  # noqa: SIM115
    try:
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with error_context(path):
            temporary.replace(target)
    except OSError as error:
        if error.errno in _NO_SPACE_ERRNOS:  # Such an error does not name its file.
            raise OSError(f"{path}: {error.strerror}") from error
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_file(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Replace a file in one step. It has the permissions `mode`, less the umask, from its first byte on."""
    with replacing(path, mode) as file:
        file.write(content)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write each file of a mapping from name to content. Each is atomic by itself, but the set is not."""
    for name, content in files.items():
        write_file(folder / name, content)


def check_folder(path: Path) -> None:
    """Refuse now, and not after a training, a folder that cannot be written."""
    absolute = path.absolute()
    nearest = next(folder for folder in (absolute, *absolute.parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{path}: it is not a folder that can be written")

"""Opening a file that may be packed."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast

import pyarrow as pa

from fedids.errors import InputError
from fedids.limits import MAX_PACKING_RATIO

DAMAGE = (EOFError, zlib.error, zipfile.BadZipFile, gzip.BadGzipFile, pa.ArrowException)
PARQUET = b"PAR1"


def is_packed(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".zip")


def damaged(error: Exception) -> InputError:
    return InputError(f"it is cut off or damaged ({str(error).splitlines()[0][:120]})")


def check_unpacking(stream: IO[bytes]) -> None:
    """By what has been unpacked so far, so that a bomb is refused at its beginning."""
    if isinstance(stream, gzip.GzipFile):
        check_unpacked_size(stream.tell(), cast(IO[bytes], stream.fileobj).tell())


def check_unpacked_size(unpacked_bytes: int, file_bytes: int) -> None:
    if unpacked_bytes > max(MAX_PACKING_RATIO * file_bytes, 1 << 27):
        raise InputError(f"it unpacks to over {MAX_PACKING_RATIO} times its size; unpack it first")


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        stream: IO[bytes] = stack.enter_context(path.open("rb"))
        if path.suffix.lower() == ".gz":
            stream = cast(IO[bytes], stack.enter_context(gzip.open(stream)))
        elif path.suffix.lower() == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(stream))
            files = [
                file
                for file in archive.infolist()
                if not file.is_dir() and not Path(file.filename).name.startswith(".")
            ]
            if len(files) != 1:
                raise InputError(f"a zip must hold one table, and this one holds {len(files)} files")
            check_unpacked_size(files[0].file_size, files[0].compress_size)
            try:
                stream = stack.enter_context(archive.open(files[0]))
            except RuntimeError as error:
                raise InputError("it is encrypted or packed in an unusual way; unpack it first") from error
        yield stream

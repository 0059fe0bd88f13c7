"""Opening a file that may be packed."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from fedids.errors import CutOffError, InputError
from fedids.limits import MAX_COMPRESSION_RATIO
from fedids.readers import binary


class _BrokenError(Exception):
    """What an unpacker reports as an OSError, although the disk is sound."""


DAMAGE_ERRORS = (EOFError, _BrokenError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)
PARQUET_MAGIC = b"PAR1"
_STEP_BYTES = 1 << 20
_ARROW_EOF = "Truncated compressed stream"

_Unpacker = Callable[[IO[bytes]], Any]
_UNPACKERS: dict[str, _Unpacker] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(pa.CompressedInputStream, compression="zstd"),
    ".zstd": partial(pa.CompressedInputStream, compression="zstd"),
    ".lz4": partial(pa.CompressedInputStream, compression="lz4"),
}
SUFFIXES = (*_UNPACKERS, ".zip")


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def damage_error(error: Exception) -> InputError:
    """One of DAMAGE_ERRORS for people. A packing that is sound but ends early may still be being written."""
    if isinstance(error, EOFError):
        return CutOffError("it is cut off, or is still being written")
    cause = str(error).partition("\n")[0]
    return InputError(f"it is cut off or damaged ({cause[:120]})")


def check_unpacked_size(unpacked_bytes: int, file_bytes: int) -> None:
    if unpacked_bytes > max(MAX_COMPRESSION_RATIO * file_bytes, 1 << 27):
        raise InputError(f"it unpacks to over {MAX_COMPRESSION_RATIO} times its size; unpack it first")


@contextmanager
def open_decompressed(path: Path) -> Iterator[IO[bytes]]:
    """The file's content, in which one can seek. Reading raises one of DAMAGE_ERRORS where the packing is broken."""
    suffix = path.suffix.lower()
    with ExitStack() as stack:
        stream: IO[bytes] = stack.enter_context(path.open("rb"))
        if suffix in _UNPACKERS:
            stream = stack.enter_context(io.BufferedReader(_Unpacking(stream, _UNPACKERS[suffix])))
        elif suffix == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(stream))
            stream = stack.enter_context(_only_member(archive))
        yield stream


def _only_member(archive: zipfile.ZipFile) -> IO[bytes]:
    files = [file for file in archive.infolist() if not file.is_dir() and not Path(file.filename).name.startswith(".")]
    if {"xl/workbook.xml", "content.xml"} & set(archive.namelist()):
        raise InputError(binary.WORKBOOK)
    if len(files) != 1:
        raise InputError(f"a zip must hold one table, and this one holds {len(files)} files")
    check_unpacked_size(files[0].file_size, files[0].compress_size)
    try:
        return archive.open(files[0])
    except RuntimeError as error:
        raise InputError("it is encrypted or packed in an unusual way; unpack it first") from error


class _Unpacking(io.RawIOBase):
    """Makes all packings behave alike. A bomb is refused at its beginning, by what has been unpacked so far."""

    def __init__(self, file: IO[bytes], unpacker: _Unpacker) -> None:
        self._file = file
        self._unpacker = unpacker
        self._rewind()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def readinto(self, buffer: Any) -> int:
        content = self._unpack(min(len(buffer), _STEP_BYTES))
        buffer[: len(content)] = content
        return len(content)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            while self._unpack(_STEP_BYTES):
                pass
        target = offset if whence == os.SEEK_SET else self._offset + offset
        if target < self._offset:
            self._rewind()
        while self._offset < target and self._unpack(min(target - self._offset, _STEP_BYTES)):
            pass
        return self._offset

    def _rewind(self) -> None:
        # Arrow closes the file that it is given, so each pass has a handle of its own on the one descriptor.
        self._handle = io.FileIO(self._file.fileno(), closefd=False)
        self._handle.seek(0)
        self._stream = self._unpacker(self._handle)
        self._offset = 0

    def _unpack(self, size: int) -> bytes:
        try:
            content: bytes = self._stream.read(size)
        except OSError as error:
            if error.errno is not None:
                raise
            raise (EOFError if _ARROW_EOF in str(error) else _BrokenError)(str(error)) from error
        self._offset += len(content)
        check_unpacked_size(self._offset, self._handle.tell())
        return content

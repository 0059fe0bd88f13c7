"""Files into Arrow tables. Column names come out plain, and cells stay as they were written."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast

import pyarrow as pa
import pyarrow.parquet as pq

from fedids.errors import InputError
from fedids.limits import MAX_LINE_BYTES, MAX_PACKING_RATIO
from fedids.readers import delimited, zeek
from fedids.readers.header import tidy

__all__ = ["read_batches", "read_table", "tidy"]


def read_table(path: Path) -> pa.Table:
    """The whole file. Its metadata names the `format`, counts `torn` lines, and marks an `open_ended` one."""
    batches = list(read_batches(path))
    return pa.concat_tables(batches).replace_schema_metadata(batches[-1].schema.metadata)


def read_batches(path: Path) -> Iterator[pa.Table]:
    """The file's rows in order, some thousands at a time."""
    rows = 0
    try:
        for batch in _batches(path):
            rows += len(batch)
            if len(batch):
                yield batch
    except UnicodeDecodeError as error:
        raise InputError("it is not UTF-8 text; save it as CSV UTF-8 or as Parquet") from error
    except (EOFError, zlib.error, zipfile.BadZipFile, gzip.BadGzipFile, pa.ArrowException) as error:
        raise InputError(f"it is cut off or damaged ({str(error).splitlines()[0][:120]})") from error
    if not rows:
        raise InputError("it has a header but no rows")


def _batches(path: Path) -> Iterator[pa.Table]:
    if path.exists() and not path.is_file():
        raise InputError("it is not a regular file")
    with _unpacked(path) as stream:
        head = stream.read(MAX_LINE_BYTES)
        stream.seek(0)
        if not head.strip():
            raise InputError("it is empty")
        if head.startswith(b"PAR1"):
            for batch in pq.ParquetFile(stream).iter_batches():
                yield tidy(pa.table(batch)).replace_schema_metadata({"format": "Parquet"})
            return
        reader = zeek if zeek.recognises(head) else delimited
        for batch in reader.batches(stream, head):
            if stream.tell() > max(MAX_PACKING_RATIO * path.stat().st_size, 1 << 27):
                raise InputError(f"it unpacks to over {MAX_PACKING_RATIO} times its size; unpack it first")
            yield batch


@contextmanager
def _unpacked(path: Path) -> Iterator[IO[bytes]]:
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
            try:
                stream = stack.enter_context(archive.open(files[0]))
            except RuntimeError as error:
                raise InputError("it is encrypted or packed in an unusual way; unpack it first") from error
        yield stream

"""Logs as zeekctl, logrotate and people pack them."""

import bz2
import gzip
import lzma
import random

import pyarrow as pa
import pytest

from fedids import InputError
from fedids.errors import CutOffError
from fedids.readers import compression
from fedids.readers.table_files import read_table

PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lambda content: lzma.compress(content, preset=0),
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "lz4": lambda content: pa.compress(content, "lz4", asbytes=True),
}
NUMBERS = random.Random(0).sample(range(10**9), 30_000)
CSV = ("n,m\n" + "".join(f"{number},1\n" for number in NUMBERS)).encode()


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_packed_file_is_read_whole_even_if_it_was_packed_in_parts(tmp_path, suffix):
    path = tmp_path / f"t.csv.{suffix}"
    path.write_bytes(PACKERS[suffix](CSV[:1000]) + PACKERS[suffix](CSV[1000:]))
    assert list(map(int, read_table(path)["n"].to_pylist())) == NUMBERS


@pytest.mark.parametrize("suffix", PACKERS)
def test_reading_resumes_at_any_offset(tmp_path, suffix):
    path = tmp_path / f"t.csv.{suffix}"
    path.write_bytes(PACKERS[suffix](CSV))
    with compression.open_decompressed(path) as stream:
        for offset in (200_000, 5, 100_000, len(CSV) - 3, len(CSV) + 9, 0):
            stream.seek(offset)
            assert stream.read(50) == CSV[offset : offset + 50]


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_file_that_is_still_being_written_is_told_from_a_damaged_one(tmp_path, suffix):
    path, content = tmp_path / f"t.csv.{suffix}", PACKERS[suffix](CSV)
    for size in (12, len(content) // 2, len(content) - 2):
        path.write_bytes(content[:size])
        with pytest.raises(CutOffError, match="still being written"):
            read_table(path)
    path.write_bytes(b"x" * 9 + content)
    with pytest.raises(InputError, match="damaged") as caught:
        read_table(path)
    assert not isinstance(caught.value, CutOffError)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_a_bomb_is_refused_by_whoever_reads_it(tmp_path, suffix):
    path = tmp_path / f"t.csv.{suffix}"
    path.write_bytes(PACKERS[suffix](b"\n" * (1 << 22)) * 40)
    with compression.open_decompressed(path) as stream, pytest.raises(InputError, match="500 times its size"):
        stream.seek(1 << 30)

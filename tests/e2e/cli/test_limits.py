"""Input past a limit is refused by a process that may take no more than 2 GB, of which Arrow reserves half."""

import gzip
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq

import processes

HEADER, ROW = (
    b"hertz,packets,volts,load,proto,label\n",
    b"50.00000000000,20.0000000000,230.000000000,0.50000000000,tcp,Normal\n",
)


def gzipped(path, start, piece, times):
    path.write_bytes(gzip.compress(start) + gzip.compress(piece) * times)


def zip_bomb(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("t.csv", HEADER + b"\n" * (140 << 20))


def parquet_bomb(path):
    table = pa.table({name: pa.nulls(1 << 24, pa.int8()) for name in HEADER.decode().strip().split(",")})
    with pq.ParquetWriter(path, table.schema) as writer:
        for _ in range(2):
            writer.write_table(table, row_group_size=1 << 24)


FILES = {
    "wide.csv": (
        lambda path: path.write_text("\n".join([",".join(f"c{n}" for n in range(50_000))] * 3)),
        "limit is 2,000",
    ),
    "classes.csv": (
        lambda path: path.write_text("a,label\n" + "".join(f"1,c{n}\n" for n in range(500_000))),
        "200 classes",
    ),
    "line.csv.gz": (lambda path: gzipped(path, HEADER + ROW, b"9" * (1 << 24), 200), "longer than the limit"),
    "bomb.csv.gz": (lambda path: gzipped(path, HEADER + ROW, b"\n" * (1 << 24), 200), "500 times its size"),
    "bomb.zip": (zip_bomb, "500 times its size"),
    "bomb.parquet": (parquet_bomb, "500 times its size"),
}


def test_it_is_refused_under_a_cap_on_memory(tmp_path):
    for name, (write, _) in FILES.items():
        write(tmp_path / name)
    cap = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2_000 << 20,) * 2)"
    results = processes.run_afresh([["inspect", tmp_path / name] for name in FILES], first=cap)
    for (status, error), (_, cause) in zip(results, FILES.values(), strict=True):
        assert (status, cause in error) == (2, True), error

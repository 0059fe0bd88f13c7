"""`fedids partition`: simulated sites as files, with their own columns."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as pacsv

from fedids.errors import InputError, error_context
from fedids.readers.flow_file import FlowFile
from fedids.readers.table_files import concat_file_tables, read_table
from fedids.records import Choices
from fedids.storage.atomic import replacing
from fedids_sim.splits.partitions import Partition
from fedids_sim.splits.sites import Splits, rows_to_test


def write_sites(
    files: Sequence[Path],
    choices: Choices,
    count: int | None,
    partition: Partition,
    test_share: float,
    seed: int,
    out: Path,
) -> dict[Path, int]:
    """The very rows that `simulate` deals out with this seed. Returns each file's count of them."""
    splits, random = Splits(files, replace(choices, memory_mb=1e12), count, partition), np.random.default_rng(seed)
    dealt, tables = splits.dealt(random), []
    for file in files:
        with error_context(file):
            table = _flow_rows(file) if splits.whole.input_spec.kind == "flows" else read_table(file)
            table = table.cast(pa.schema(dict.fromkeys(table.column_names, pa.string())))
            tables.append(table if (order := splits.whole.input_spec.time_order(table)) is None else table.take(order))
    whole = pa.concat_tables(tables, promote_options="default")
    if len(whole) != len(splits.whole):
        raise InputError(f"{files[0]}: some of its rows cannot be read, so it cannot be dealt out whole")
    held = rows_to_test([splits.whole.take(rows) for rows in dealt], test_share, random)
    parts = {out / f"site-{at}.csv": rows[~is_test] for at, (rows, is_test) in enumerate(zip(dealt, held, strict=True))}
    if test_share:
        parts[out / "test.csv"] = np.concatenate([rows[is_test] for rows, is_test in zip(dealt, held, strict=True)])
    stale = [file for file in (*out.glob("site-*.csv"), *out.glob("test.csv")) if file not in parts]
    if clash := next(
        (file for file in (*stale, *files) if file in stale or file.resolve() in map(Path.resolve, parts)), None
    ):
        raise InputError(f"{clash} is in the way; choose another folder for --out")
    for path, rows in parts.items():
        with replacing(path) as stream:
            pacsv.write_csv(whole.take(rows), stream)
    return {path: len(rows) for path, rows in parts.items()}


def _flow_rows(file: Path) -> pa.Table:
    """In the order in which a training takes them."""
    parts = list(FlowFile.for_training(file).parts())
    if any(len(part.connections.opening_rows) < len(part.batch.table) for part in parts):
        raise InputError("its replies are records of their own, which cannot be dealt out apart from their requests")
    return concat_file_tables(part.own_rows() for part in parts)

"""From files to simulated sites."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from fedids import cells
from fedids.base import Array
from fedids.errors import InputError, naming
from fedids.limits import MAX_SITES
from fedids.pooling import check_alike, pooled
from fedids.records import Choices, Records, read_labelled
from fedids.view import require
from fedids_client.site import Site
from fedids_client.survey import row_identities
from fedids_sim import holdout, partitions
from fedids_sim.partitions import Partition
from fedids_sim.survey import survey_alone


def make_sites(
    files: Sequence[Path],
    choices: Choices,
    count: int | None,
    partition: Partition | None,
    test_share: float,
    seed: int,
) -> list[Site]:
    """Without a partition, each file is a site."""
    if not 0 <= test_share <= 0.9:
        raise InputError(f"--test-share {test_share}: choose from 0 to 0.9")
    if not 1 <= (len(files) if count is None else count) <= MAX_SITES or not files:
        raise InputError(f"a simulation takes from 1 to {MAX_SITES} sites")
    column = cells.plain(partition.column) if partition else ""
    parts, values = zip(*(_read(file, choices, column) for file in files), strict=True)
    check_alike(parts)
    random = np.random.default_rng(seed)
    if partition is None:
        return _with_test_rows(list(parts), test_share, random)

    whole = pooled(parts)
    order = np.arange(len(whole))
    if timed := whole.inputs.times_s is not None:  # Interleave the files, and keep each one's own order.
        clocks = [np.fmax.accumulate(part.inputs.times_s) for part in parts]
        order = np.argsort(np.concatenate(clocks), kind="stable")
    with naming(whole.source):
        if column:
            site = partitions.by_value(np.concatenate(values)[order], count)
        else:
            classes = whole.labels.classes()[order]
            site = partitions.by_class(partition, classes, count or partitions.DEFAULT_SITES, timed, random)
    return _with_test_rows([whole.take(order[site == at]) for at in range(site.max() + 1)], test_share, random)


def _read(file: Path, choices: Choices, partition_column: str) -> tuple[Records, Array | None]:
    records, table = read_labelled(file, choices)
    if not partition_column:
        return records, None
    with naming(file):
        require(table, [partition_column], "for --partition, it lacks")
    features: pa.Table = records.inputs.columns
    if partition_column in set(features.column_names) - records.kept:
        inputs = replace(records.inputs, columns=features.drop_columns([partition_column]))
        records = replace(records, inputs=inputs, left_out=records.left_out | {partition_column: "names the site"})
    return records, cells.words(table[partition_column]).identities()


def _with_test_rows(parts: list[Records], share: float, random: np.random.Generator) -> list[Site]:
    held = [holdout.last_rows(len(part), share) for part in parts]
    untimed = [at for at, part in enumerate(parts) if part.inputs.times_s is None]
    if share and untimed:
        whole = pooled([parts[at] for at in untimed])
        # Rows are equal by what a model could see: a row number would make them all differ.
        identities = row_identities(whole, survey_alone(whole).plan.space.names)
        together = holdout.whole_groups(identities, whole.labels.classes(), share, random)
        for at, own in zip(untimed, np.split(together, np.cumsum([len(parts[at]) for at in untimed])), strict=False):
            held[at] = own
    return [Site(f"site-{at}", part, held[at]) for at, part in enumerate(parts)]

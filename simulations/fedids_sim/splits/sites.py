"""From files to simulated sites, with their test rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from fedids.errors import InputError, error_context
from fedids.limits import MAX_SITES
from fedids.parsing import cells
from fedids.records import Choices, Records
from fedids.records.concat import check_alike, concat_records
from fedids.records.labels.labels import Label, Labels
from fedids.records.loading import SiteFiles, read_records
from fedids.types import Array
from fedids_client.data.duplicates import row_identities
from fedids_client.dispatch import Site
from fedids_sim.local_schema import discover_alone
from fedids_sim.splits import holdout, partitions
from fedids_sim.splits.partitions import Partition


def make_sites(
    files: Sequence[Path],
    choices: Choices,
    count: int | None,
    partition: Partition | None,
    test_share: float,
    seed: int,
) -> list[Site]:
    return Splits(files, choices, count, partition).sites(seed, test_share)


class Splits:
    """Without a partition, each file is a site."""

    def __init__(
        self,
        files: Sequence[Path],
        choices: Choices,
        count: int | None,
        partition: Partition | None,
        test_file: Path | None = None,
        *,
        binary: bool = False,
    ) -> None:
        if not 1 <= (len(files) if count is None else count) <= MAX_SITES or not files:
            raise InputError(f"a simulation takes from 1 to {MAX_SITES} sites")
        self._files, self._count, self._partition, self._test_file = files, count, partition, test_file
        self._choices = replace(choices, group_by=cells.normalise_text(partition.column) if partition else "")
        self._is_binary = binary

    def sites(self, repeat: int, test_share: float, folds: int | None = None) -> list[Site]:
        """`repeat` is the seed, or with folds the one to test on."""
        if not 0 <= test_share <= 0.9:
            raise InputError(f"--test-share {test_share}: choose from 0 to 0.9")
        if folds and self._test_file:
            raise InputError("choose either folds or a test file")
        random = np.random.default_rng(0 if folds else repeat)
        parts = [self.whole.take(rows) for rows in self.dealt(random)] if self._partition else list(self._parts)
        if folds:
            whole = concat_records(parts)
            held = _split(holdout.folds(_identities(whole), whole.labels.classes(), folds, random) == repeat, parts)
        else:
            held = rows_to_test(parts, 0 if self._test_file else test_share, random)
        if self._test_file:
            check_alike([parts[0], test := read_records(self._test_file, self._choices, needs_labels=True)])
            parts[0], held[0] = concat_records([parts[0], test]), np.pad(held[0], (0, len(test)), constant_values=True)
        parts = list(map(_binary, parts)) if self._is_binary else parts
        return [Site(f"site-{at}", part, held[at] & ~part.is_unlabelled) for at, part in enumerate(parts)]

    def dealt(self, random: np.random.Generator) -> list[Array]:
        """Each site's rows, numbered through all the files."""
        whole, order = self.whole, np.arange(len(self.whole))
        if self._partition is None:
            return _split(order, self._parts)
        if timed := whole.inputs.times_s is not None:  # Interleave the files, and keep each one's own order.
            clocks = [
                np.fmax.accumulate(part.inputs.times_s) for part in self._parts if part.inputs.times_s is not None
            ]
            order = np.argsort(np.concatenate(clocks), kind="stable")
        with error_context(whole.source):
            if whole.groups is not None:
                site = partitions.by_value(whole.groups[order], self._count)
            else:
                count = self._count or partitions.DEFAULT_SITES
                site = partitions.by_class(self._partition, whole.labels.classes()[order], count, timed, random)
        return [order[site == at] for at in range(site.max() + 1)]

    @cached_property
    def whole(self) -> Records:
        return concat_records(self._parts)

    @cached_property
    def _parts(self) -> list[Records]:
        """Among labelled files, a sensor's log without labels is an unlabelled site, and a flow table is flows."""
        files, choices = self._files, self._choices
        has_flows = [SiteFiles([file], choices).has_flows for file in files] if len(files) > 1 else [False]
        self._choices = choices = replace(choices, as_flows=choices.as_flows or any(has_flows))
        parts = [read_records(f, choices, needs_labels=not is_log) for f, is_log in zip(files, has_flows, strict=True)]
        if not choices.unlabelled and not any(part.labels.distinct for part in parts):
            raise InputError(f"{files[0]} and the other files have no labels; use --label, --incidents or --unlabelled")
        check_alike(parts)
        return [part if part.labels.distinct or choices.unlabelled else _unlabelled(part) for part in parts]


def rows_to_test(parts: list[Records], share: float, random: np.random.Generator) -> list[Array]:
    held = [holdout.last_rows(len(part), share) for part in parts]
    untimed = [at for at, part in enumerate(parts) if part.inputs.times_s is None]
    if share and untimed and any(part.labels.distinct for part in parts):
        whole = concat_records([parts[at] for at in untimed])
        together = holdout.whole_groups(_identities(whole), whole.labels.classes(), share, random)
        for at, own in zip(untimed, _split(together, [parts[at] for at in untimed]), strict=True):
            held[at] = own
    return held


def _identities(records: Records) -> Array:
    """Rows are equal by what a model could see: a row number would make them all differ."""
    return row_identities(records, discover_alone(records).global_schema.feature_schema.sources)


def _split(values: Array, parts: list[Records]) -> list[Array]:
    return np.split(values, np.cumsum([len(part) for part in parts])[:-1])


def _unlabelled(records: Records) -> Records:
    note = f"{records.source} has no labels, and joins as an unlabelled site."
    return replace(records, is_unlabelled=np.ones(len(records), bool), notes=(*records.notes, note))


def _binary(records: Records) -> Records:
    both = Labels([Label(False, "benign"), Label(True, "attack")], np.sign(records.labels.classes()))
    return replace(records, labels=both.take(np.arange(len(records))))

"""Run every method on every split of a study. Each run is stored, so that a second call goes on from there."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fedids.errors import InputError, error_context
from fedids.readers import discovery
from fedids.records import Choices
from fedids_client.dispatch import Site
from fedids_report import comparison
from fedids_report.comparison import Measured
from fedids_sim.comparing import code_hash
from fedids_sim.comparing.methods import Method
from fedids_sim.splits.partitions import ONE_FILE_A_SITE, Partition
from fedids_sim.splits.sites import Splits

USUAL_METHODS = ("default", "fedavg", "alone", "pooled-xgboost")
_MAX_STEM_LETTERS = 80
_KEY_DIGITS = 12


@dataclass(frozen=True, kw_only=True)
class Study:
    """What is compared, and on which data.

    Attributes:
        files: Labelled tables or logs.
        choices: How to read them.
        methods: As `Method.find` takes them.
        settings_file: Further settings, for every method that the federation trains.
        overrides: Yet further settings for those, which are applied last.
        partitions: As `--partition` takes them. Without these or `sites`, each file is a site.
        sites: The number of sites.
        seeds: How often each method is run on each partition.
        folds: Run on so many stratified folds, in place of seeds.
        test_share: The fraction of rows to test on.
        test_file: An official test file, in place of a fraction.
        binary: Reduce the classes to benign and attack.
    """

    files: Sequence[Path]
    choices: Choices = field(default_factory=Choices)
    methods: Sequence[str] = USUAL_METHODS
    settings_file: Path | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    partitions: Sequence[str] = ()
    sites: int | None = None
    seeds: int = 3
    folds: int | None = None
    test_share: float = 0.3
    test_file: Path | None = None
    binary: bool = False


def run_study(study: Study, out: Path, announce: Callable[[str], None] = lambda line: None) -> list[Measured]:
    """Measure whatever `out` does not yet hold, and write the table and the chart there.

    Args:
        study: What to compare.
        out: The folder for the results. Single runs are stored in its subfolder `runs`.
        announce: It is given a line of text before each run that has to be measured.

    Returns:
        Every run of the study, whether new or stored.
    """
    methods = [Method.find(name, study.settings_file, study.overrides) for name in dict.fromkeys(study.methods)]
    if len({method.name for method in methods}) < len(methods):
        raise InputError("two methods have the same name; rename a recipe's file")
    partitions = _partitions(study)
    store = _RunStore(out / "runs", study, methods)
    runs = []
    for split in _splits(study, partitions):
        for method in methods:
            file = store.path(method, split)
            run = Measured.read(file)
            if run is None:
                announce(f"{method.name}, {split.partition}, {'fold' if study.folds else 'seed'} {split.repeat}")
                run = _measure(method, split)
                run.write(file)
            runs.append(run)
    comparison.save(out, runs)
    return runs


@dataclass(frozen=True)
class _Split:
    """One partition under one seed or fold. No file is read unless some run needs the sites."""

    study: Study
    splits: Splits
    partition: str
    repeat: int

    @cached_property
    def sites(self) -> list[Site]:
        return self.splits.sites(self.repeat, self.study.test_share, self.study.folds)


def _partitions(study: Study) -> dict[str, Partition | None]:
    """By the name that the table shows."""
    if study.partitions:
        return {text: Partition.parse(text) for text in study.partitions}
    if study.sites:
        return {"iid": Partition.parse("iid")}
    return {ONE_FILE_A_SITE: None}


def _splits(study: Study, partitions: dict[str, Partition | None]) -> Iterator[_Split]:
    for name, partition in partitions.items():
        splits = Splits(study.files, study.choices, study.sites, partition, study.test_file, binary=study.binary)
        for repeat in range(study.folds or study.seeds):
            yield _Split(study, splits, name, repeat)


def _measure(method: Method, split: _Split) -> Measured:
    with error_context(method.name):
        figures = method.measure(split.sites, split.repeat)
    return Measured(
        method=method.name, partition=split.partition, repeat=split.repeat, is_recipe=method.is_recipe, figures=figures
    )


class _RunStore:
    """Names each run's file after a hash of all that its result depends on: data, split, settings and code."""

    def __init__(self, folder: Path, study: Study, methods: Sequence[Method]) -> None:
        self._folder = folder
        splitting = (study.sites, study.folds, study.test_share, study.binary)
        self._common_key = (_data_hash(study), splitting, code_hash.installation_hash())
        self._plugin_hashes = {each.name: code_hash.plugin_hash(each.settings) for each in methods if each.settings}

    def path(self, method: Method, split: _Split) -> Path:
        settings = method.settings_for(split.repeat)
        plugin_hash = self._plugin_hashes.get(method.name)
        key = repr((self._common_key, split.partition, split.repeat, method.name, settings, plugin_hash))
        key_hash = hashlib.sha256(key.encode()).hexdigest()
        stem = re.sub(r"[^a-z0-9]+", "-", f"{method.name} {split.partition}".lower())
        return self._folder / f"{stem[:_MAX_STEM_LETTERS]}-{split.repeat}-{key_hash[:_KEY_DIGITS]}.json"


def _data_hash(study: Study) -> str:
    """Hash contents and not paths, so that a changed file is measured afresh and a moved one is not."""
    choices = study.choices
    sha256 = hashlib.sha256(repr(replace(choices, incidents=None, alerts=())).encode())
    paths_by_role = {
        b"data": study.files,
        b"test": [study.test_file] if study.test_file else [],
        b"incidents": [choices.incidents] if choices.incidents else [],
        b"alerts": choices.alerts,
    }
    for role, paths in paths_by_role.items():
        for path in paths:
            for file in discovery.files_in(path) if path.is_dir() else [path]:
                with error_context(file), file.open("rb") as content:
                    sha256.update(hashlib.file_digest(content, "sha256").digest())
            # This also ends the path: a folder is one site, and the same files given singly are several.
            sha256.update(role)
    return sha256.hexdigest()

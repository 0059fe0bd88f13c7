"""Simulate a federation, and compare it with its alternatives."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedids.errors import InputError, listed
from fedids.evaluation.results import Results, SimulatedSite, Simulation
from fedids.model import Model
from fedids.records import Choices, Records
from fedids_client.dispatch import Site
from fedids_client.handlers import forecasts
from fedids_protocol.queries.begin import Split
from fedids_protocol.settings import Settings
from fedids_report.page import save_results
from fedids_server.training import Progress, TrainingResult
from fedids_sim.baselines import Alone, Pool, alone_and_pooled
from fedids_sim.runtime.federation import federate
from fedids_sim.splits.partitions import Partition
from fedids_sim.splits.sites import make_sites


@dataclass(frozen=True)
class Run:
    model: Model
    results: Results
    model_bytes: bytes

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write model.fedids, metrics.json and report.html."""
        save_results(Path(folder), self.results, self.model_bytes)


def simulate(
    files: Sequence[str | os.PathLike[str]],
    choices: Choices | None = None,
    *,
    sites: int | None = None,
    partition: str | None = None,
    test_share: float = 0.3,
    settings: Settings | None = None,
    progress: Progress = lambda stage, rounds, expected: None,
    synthetic: bool = False,
) -> Run:
    """Train across simulated sites. Without `sites` or `partition`, each file is one site.

    `synthetic` marks the results as coming from generated traffic.
    """
    settings = settings or Settings()
    paths = [Path(files)] if isinstance(files, str | os.PathLike) else [Path(file) for file in files]
    partition = partition or (None if sites is None else "iid")
    dealt = Partition.parse(partition) if partition else None
    members = make_sites(paths, choices or Choices(), sites, dealt, test_share, settings.seed)
    try:
        outcome, results = federate(members, settings, progress)
    except InputError as error:
        if str(error).startswith(tuple(site.records.source for site in members)):
            raise
        raise InputError(f"{paths[0]}{' and the other files' * (len(paths) > 1)}: {error}") from error

    if results.evaluation.rows == "test":
        progress("baselines", results.cost.round_trips, results.cost.round_trips)
    elif test_share and outcome.discovered.global_schema.is_supervised:
        results.notes.append("No rows could be kept for testing, because too many are equal.")
    results = compared(members, outcome, results, partition or "one file a site", synthetic=synthetic)
    return Run(outcome.model, results, outcome.model_bytes)


def compared(
    sites: list[Site], outcome: TrainingResult, results: Results, partition: str, *, synthetic: bool
) -> Results:
    """Add what the coordinator cannot know: each site's own figures, and the baselines."""
    alone: list[Alone | None] = [None] * len(sites)
    pooled = None
    if results.evaluation.rows == "test" and outcome.discovered.global_schema.is_supervised:
        alone, pooled = alone_and_pooled(Pool.of([(site, site.rows) for site in sites if site.rows]))
    described = [_described(site, outcome, own) for site, own in zip(sites, alone, strict=True)]
    update = {
        "simulation": Simulation(synthetic=synthetic, partition=partition, sites=described, pooled=pooled),
        "left_out": sites[0].records.left_out | results.left_out,
        "notes": [*dict.fromkeys(note for site in sites for note in site.records.notes), *results.notes],
    }
    if (rows := sites[0].rows) is not None:
        update["evaluation"] = forecasts.with_example(results.evaluation, outcome.model, rows, sites[0].records)
    return results.model_copy(update=update)


def _described(site: Site, outcome: TrainingResult, alone: Alone | None) -> SimulatedSite:
    if not (site.rows and site.evaluator and site.evaluator.evaluation):
        raise RuntimeError(f"{site.name} missed a stage")
    counts, model = site.rows.counts(), outcome.model
    own = outcome.query.figures(site.evaluator.evaluation, model)
    return SimulatedSite(
        name=site.name,
        source=_source(site.records),
        training_rows=dict(
            zip(model.classes, (counts[Split.TRAINING] + counts[Split.VALIDATION]).tolist(), strict=True)
        ),
        federated=own.model_copy(update={"score_counts": [], "importance": {}}),
        unlabelled_rows=int(site.records.is_unlabelled.sum()),
        alone=alone.on_all_rows if alone else None,
        alone_on_own_rows=alone.on_own_rows if alone else None,
    )


def _source(records: Records) -> str:
    """The values that a `by:COLUMN` partition gave the site, or else its files with their folders."""
    if records.groups is None:
        return records.source
    return listed(sorted(records.group_names.get(group, "") for group in np.unique(records.groups).tolist()))

"""Simulate a federation, and compare it with its alternatives."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fedids.errors import InputError
from fedids.metrics import Figures
from fedids.model import Model
from fedids.records import Choices
from fedids.results import Results, SimulatedSite, Simulation
from fedids_client.site import Site
from fedids_protocol.questions.judging import evaluation
from fedids_protocol.questions.learning import Part
from fedids_protocol.settings import Settings
from fedids_report.page import save_results
from fedids_server.training import Progress
from fedids_sim.baselines import baselines
from fedids_sim.federation import federate
from fedids_sim.partitions import Partition
from fedids_sim.sites import make_sites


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
    progress: Progress = lambda stage, trips, expected: None,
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
    elif test_share:
        results.notes.append("No rows could be kept for testing, because too many are equal.")
    results = compared(members, outcome.model, results, partition or "one file a site", synthetic=synthetic)
    return Run(outcome.model, results, outcome.packed)


def compared(sites: list[Site], model: Model, results: Results, partition: str, *, synthetic: bool) -> Results:
    """Add what the coordinator cannot know: each site's own figures, and the baselines."""
    part = Part.TEST if results.evaluation.rows == "test" else Part.VALIDATION
    alone: list[Figures | None] = [None] * len(sites)
    pooled = None
    if part == Part.TEST:
        alone, pooled = baselines([(site, site.rows) for site in sites if site.rows])
    described = [_described(site, model, part, own) for site, own in zip(sites, alone, strict=True)]
    update = {
        "simulation": Simulation(synthetic=synthetic, partition=partition, sites=described, pooled=pooled),
        "left_out": sites[0].records.left_out | results.left_out,
        "notes": [*dict.fromkeys(note for site in sites for note in site.records.notes), *results.notes],
    }
    return results.model_copy(update=update)


def _described(site: Site, model: Model, part: Part, alone: Figures | None) -> SimulatedSite:
    if not (site.rows and site.judge and site.judge.evaluation):
        raise RuntimeError(f"{site.name} missed a stage")
    counts = site.rows.counts()
    return SimulatedSite(
        name=site.name,
        source=", ".join(Path(source).name for source in site.records.source.split(", ")),
        training_rows=dict(zip(model.classes, (counts[Part.TRAINING] + counts[Part.VALIDATION]).tolist(), strict=True)),
        federated=evaluation(site.judge.evaluation, model, part),
        alone=alone,
    )

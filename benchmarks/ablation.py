"""The tables of docs/benchmarks.md. Runs are kept in a folder, so a second call goes on where the first stopped.

python benchmarks/ablation.py runs/ablation
"""

import multiprocessing
import os
import sys
from pathlib import Path

import tables
from cases import CASES, sites_of, write_tables
from common import IOT23_CAPTURES, SEEDS
from fedids.records import Choices
from fedids_client.site import Site
from fedids_protocol.questions.learning import Begin
from fedids_protocol.settings import Settings
from fedids_sim.demo import write_demo_sites
from fedids_sim.federation import federate
from fedids_sim.simulation import compared
from fedids_sim.sites import make_sites

_TOKEN_HEADS = {"heads": {"generations": 1, "trees": 1}}  # Where only the networks are judged.
VARIANTS = {
    "default": {},
    "untrained": {"networks": {"rounds": 0}} | _TOKEN_HEADS,
    "fedavg": {"strategy": "fedavg"} | _TOKEN_HEADS,
    "shuffled": _TOKEN_HEADS,
    "weights": {"balancing": "weights"},
    "none": {"balancing": "none"},
}


class ShuffledSite(Site):
    """Gives each row the history of another of the site's rows."""

    def answer(self, question):
        answer = super().answer(question)
        if isinstance(question, Begin):
            for part in (self.rows.training, self.rows.validation, self.rows.test):
                past, order = part.rows.past, self.rows.random("shuffle").permutation(len(part))
                past.index[:], past.present[:] = past.index[order], past.present[order]
        return answer


def measure(folder: Path, case: str, variant: str, seed: int) -> None:
    if case in CASES:
        sites = sites_of(case, folder, seed)
    else:
        files = IOT23_CAPTURES if case == "iot-23" else write_demo_sites(folder / f"{variant}-{seed}", seed)
        sites = make_sites(files, Choices(), None, None, test_share=0.3, seed=seed)
    if variant == "shuffled":
        sites = [ShuffledSite(site.name, site.records, site.is_test) for site in sites]
    outcome, results = federate(sites, Settings(seed=seed, **VARIANTS[variant]), lambda *progress: None)
    if variant == "default":
        results = compared(sites, outcome, results, case, synthetic=case == "synthetic")
    tables.path(folder, case, variant, seed).write_text(results.model_dump_json())


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_tables(folder)
    wanted = [(case, variant) for variant in ("default", "untrained") for case in (*CASES, *tables.FLOW_CASES)]
    wanted += [(case, "shuffled") for case in tables.FLOW_CASES] + [(case, "fedavg") for case in CASES]
    wanted += [(case, variant) for variant in ("weights", "none") for case in tables.BALANCING_CASES]
    jobs = [(folder, *run, seed) for run in wanted for seed in SEEDS if not tables.path(folder, *run, seed).exists()]
    with multiprocessing.get_context("spawn").Pool(os.cpu_count()) as pool:
        pool.starmap(measure, jobs, chunksize=1)
    tables.print_all(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

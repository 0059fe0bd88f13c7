"""What each part of the default recipe adds, and whether any further member would.

python benchmarks/ablation.py [parts] [members]
"""

import sys
import tempfile
from pathlib import Path

import tables
from cases import CASES, sites_of, table_folder
from common import IOT23_CAPTURES, SEEDS, kept_runs, publish
from fedids.records import Choices
from fedids_client.dispatch import Site
from fedids_protocol.queries.begin import Begin
from fedids_protocol.settings import Settings
from fedids_sim.demo import write_demo_sites
from fedids_sim.runtime.federation import federate
from fedids_sim.simulation import compared
from fedids_sim.splits.sites import make_sites

_TOKEN_HEADS = {"heads": {"generations": 1, "trees": 1}}  # Where only the networks are judged.
VARIANTS = {
    "default": {},
    "untrained": {"networks": {"rounds": 0}} | _TOKEN_HEADS,
    "fedavg": {"strategy": "fedavg"} | _TOKEN_HEADS,
    "shuffled": _TOKEN_HEADS,
    "weights": {"balancing": "weights"},
    "none": {"balancing": "none"},
}
FURTHER = ("lightgbm", "adaboost", "neural_tree", "isolation_forest", "benign_lstm", "gdcc")
VARIANTS |= {name: {"members": Settings().members | {name: {}}} for name in FURTHER}


class ShuffledSite(Site):
    """Gives each row the history of another of the site's rows."""

    def answer(self, query):
        answer = super().answer(query)
        if isinstance(query, Begin):
            for part in (self.rows.training, self.rows.validation, self.rows.test):
                past, order = part.rows.past, self.rows.random("shuffle").permutation(len(part))
                past.index[:], past.present[:] = past.index[order], past.present[order]
        return answer


def measure(case: str, variant: str, seed: int) -> dict:
    if case in CASES:
        sites = sites_of(case, table_folder(), seed)
    else:
        with tempfile.TemporaryDirectory() as folder:
            files = IOT23_CAPTURES if case == "iot-23" else write_demo_sites(Path(folder), seed)
            sites = make_sites(files, Choices(), None, None, test_share=0.3, seed=seed)
    if variant == "shuffled":
        sites = [ShuffledSite(site.name, site.records, site.is_test) for site in sites]
    outcome, results = federate(sites, Settings(seed=seed, **VARIANTS[variant]))
    if variant == "default":
        results = compared(sites, outcome, results, case, synthetic=case == "synthetic")
    return results.model_dump(mode="json")


def runs(wanted: list[tuple[str, str]]) -> tables.Runs:
    table_folder()
    return tables.Runs(kept_runs("trainings", measure, [(*pair, seed) for pair in wanted for seed in SEEDS]))


def parts() -> None:
    wanted = [(case, variant) for variant in ("default", "untrained") for case in (*CASES, *tables.FLOW_CASES)]
    wanted += [(case, "shuffled") for case in tables.FLOW_CASES] + [(case, "fedavg") for case in CASES]
    wanted += [(case, variant) for variant in ("weights", "none") for case in tables.BALANCING_CASES]
    tables.publish_ablation(runs(wanted))


def members() -> None:
    """On one seed, since a member that is to pay for its time must gain more than a seed does."""
    table_folder()
    pairs = [(case, name) for case in ("netflow", "iot-23") for name in ("default", *FURTHER)]
    pairs = [(case, name) for case, name in pairs if case == "iot-23" or name not in ("benign_lstm", "gdcc")]
    kept, rows = kept_runs("trainings", measure, [(*pair, 0) for pair in pairs]), {}
    for (case, name, _), run in kept.items():
        found, base = run["evaluation"]["fused"], kept[case, "default", 0]["evaluation"]["fused"]
        gains = (f"{found[key] - base[key]:+.3f}" for key in ("macro_f1", "caught_at_1_percent"))
        rows.setdefault(name, {"`default` with": f"`{name}`"})[case] = " / ".join(gains)
    publish("benchmarks.md", "further members", (row for name, row in rows.items() if name != "default"))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("parts", "members"):
        {"parts": parts, "members": members}[part]()

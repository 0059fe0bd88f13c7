"""Each class of ToN-IoT in turn is held back, and is then labelled at one site with 200 rows.

python benchmarks/updates.py
"""

import time

import numpy as np
from sklearn.metrics import f1_score

from cases import sites_of, table_folder
from common import kept_runs, publish
from fedids.features.schema import BinnedBatch
from fedids_client.dispatch import Site
from fedids_protocol.settings import Settings
from fedids_server.stages.incremental.update import BaseModelState
from fedids_sim.runtime.federation import federate

CLASSES = ("backdoor", "ddos", "dos", "injection", "mitm", "password", "ransomware", "scanning", "xss")
LABELLED_ROWS, UPDATES = 200, 50


def names_of(records) -> np.ndarray:
    return np.array([label.spelling for label in records.labels.distinct])[records.labels.index]


class Federation:
    """Eight sites, where each attack is known to one. Site 0 will meet the new class."""

    def __init__(self, new: str, seed: int) -> None:
        self.new, self.seed, self.sites = new, seed, sites_of("ton-solo", table_folder(), seed)
        holder = next(site for site in self.sites if new in names_of(site.records))
        self.sites.insert(0, self.sites.pop(self.sites.index(holder)))
        rows = np.flatnonzero((names_of(holder.records) == new) & ~holder.is_test)
        self.labelled = np.random.default_rng(seed).permutation(rows)[:LABELLED_ROWS]

    def train(self, earlier=None, away: int | None = None, turn: int = 0):
        sites = []
        for at, site in enumerate(self.sites):
            rows = np.flatnonzero(~site.is_test & (names_of(site.records) != self.new))
            rows = np.concatenate([rows, self.labelled]) if earlier and at == 0 else rows
            sites += [Site(site.name, site.records.take(rows), np.zeros(len(rows), bool))] * (at != away)
        start = time.perf_counter()
        outcome, results = federate(
            sites,
            Settings(seed=self.seed + turn),
            earlier=earlier and BaseModelState(earlier.model, earlier.incremental_state),
        )
        return outcome, {"seconds": time.perf_counter() - start, "trips": results.cost.round_trips}

    def figures(self, outcome, away: int) -> dict:
        model, tests = outcome.model, [site.records.take(np.flatnonzero(site.is_test)) for site in self.sites]
        truth, bin_ids = (
            np.concatenate(list(map(names_of, tests))),
            [model.feature_schema.encode(t.inputs.columns) for t in tests],
        )
        verdicts = model.predict(BinnedBatch(model.feature_schema, np.vstack(bin_ids)))
        said, old = np.array(model.classes)[verdicts.log_probs.argmax(axis=1)], truth != self.new

        def macro_f1(classes) -> float:
            return f1_score(truth[old], said[old], labels=sorted(classes), average="macro")

        return {
            "recall": (said[~old] == self.new).mean(),
            "old": macro_f1(set(truth[old])),
            "away": macro_f1(set(names_of(tests[away])) - {"normal"}),
            "false alarms": verdicts.alerts[truth == "normal"].mean(),
            "bytes": len(outcome.model_bytes),
        }


def measure(new: str, seed: int, updates: int) -> dict:
    federation = Federation(new, seed)
    away = 1 + CLASSES.index(new) % 7
    first, cost = federation.train()
    run = {"before": federation.figures(first, away) | cost}
    for name, absent in (("without a site", away), ("after", None)):
        outcome, cost = federation.train(first, absent)
        run[name] = federation.figures(outcome, away) | cost
    for turn in range(1, updates):
        outcome, _ = federation.train(outcome, turn=turn)
    return run | {"last": federation.figures(outcome, away)}


def row(name: str, run: dict) -> dict:
    before, after, without = run["before"], run["after"], run["without a site"]
    return {
        "New class": name,
        "Its recall": f"{after['recall']:.3f}",
        "Old classes' macro-F1": f"{after['old'] - before['old']:+.3f}",
        "False alarms": f"{after['false alarms']:.2%}",
        "With a site away: recall": f"{without['recall']:.3f}",
        "Old classes": f"{without['old'] - before['old']:+.3f}",
        "Those of the absent site": f"{without['away'] - before['away']:+.3f}",
        "Trips": after["trips"],
        "Time against a training": f"{after['seconds'] / before['seconds']:.2f}",
    }


if __name__ == "__main__":
    table_folder()
    jobs = [(name, 0, UPDATES if name == "dos" else 1) for name in CLASSES]
    runs = {job[0]: run for job, run in kept_runs("updates", measure, jobs, parallel=False).items()}
    publish("benchmarks.md", "updates", (row(name, run) for name, run in runs.items()))
    first, last = runs["dos"]["before"], runs["dos"]["last"]
    many = {
        f"Size after {UPDATES} updates": f"{last['bytes'] / first['bytes']:.2f} times the first",
        "Recall of dos": f"{last['recall']:.3f}",
        "Old classes' macro-F1": f"{last['old'] - first['old']:+.3f}",
        "False alarms": f"{last['false alarms']:.2%}",
    }
    publish("benchmarks.md", "many updates", [many])

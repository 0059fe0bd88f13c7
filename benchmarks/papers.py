"""Each published method: by its paper's protocol, on a clean split, and across sites.

python benchmarks/papers.py
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import AdaBoostClassifier
from sklearn.multiclass import OneVsRestClassifier

from common import DATA, IOT23_CAPTURES, SEEDS, kept_runs, publish
from fedids.records import Choices
from fedids.records.concat import concat_records
from fedids.records.loading import read_records
from fedids_client.dispatch import Site
from fedids_protocol.settings import Settings
from fedids_sim import baselines
from fedids_sim.comparing import pool_of
from fedids_sim.runtime.federation import federate
from fedids_sim.splits import partitions
from fedids_sim.splits.sites import Splits

PAPERS = {  # Recipe: data, the paper's measure, and its figure.
    "ae-xgb": ("grid", "accuracy", "97.73%"),
    "tt-xgb": ("grid", "accuracy", "89.42%"),
    "hybrid-vote": ("iot-23", "F1", "0.985, with BoT-IoT"),
    "madaboost-ndt": ("ton", "accuracy", "98.4% on DS2OS: not reproduced"),
    "gdcc-ed": ("iot-23", "F1", "0.884 on BoT-IoT: not reproduced"),
    "dapa-iwgb": ("ton", "accuracy", "99.92%"),
}
NAMES = {"grid": "grid, 60,000 rows", "iot-23": "IoT-23", "ton": "ToN-IoT network"}
_MEMBER_ROWS = 40_000  # scikit-learn's AdaBoost takes minutes on more.


def grid_table():
    """The 10,000 simulations under each order of their three consumers, and each row's simulation."""
    table, copies = pd.read_csv(DATA / "grid-stability/Data_for_UCI_named.csv"), []
    for order in itertools.permutations("234"):
        names = {
            f"{kind}{old}": f"{kind}{new}" for kind in ("tau", "p", "g") for old, new in zip("234", order, strict=True)
        }
        copies.append(table.rename(columns=names))
    with tempfile.TemporaryDirectory() as folder:
        pd.concat(copies).to_parquet(file := Path(folder, "grid"), index=False)
        return read_records(file, Choices()), np.tile(np.arange(len(table)), len(copies))


def sites_for(data: str, split: str, spread: str, seed: int) -> list[Site]:
    random, share = np.random.default_rng(seed), 0.2 if data == "grid" else 0.3
    if data == "grid":
        whole, simulation = grid_table()
        is_test, owner = random.random(simulation.max() + 1)[simulation] < share, None
    else:
        files = IOT23_CAPTURES if data == "iot-23" else [DATA / "ton-iot/train_test_network.parquet"]
        own = Splits(files, Choices(), None, None).sites(0, share)
        whole, is_test = concat_records([site.records for site in own]), np.concatenate([site.is_test for site in own])
        owner = np.repeat(np.arange(len(own)), [len(site.records) for site in own]) if len(own) > 1 else None
    if split == "paper":
        is_test = random.random(len(whole)) < share
    if spread == "one":
        owner = np.zeros(len(whole), int)
    elif spread == "iid" or owner is None:
        how = partitions.Partition.parse("iid" if spread == "iid" else "dirichlet:0.3")
        owner = partitions.by_class(how, whole.labels.classes(), 8, data == "iot-23", random)
    return [Site(f"site-{at}", whole.take(np.flatnonzero(owner == at)), is_test[owner == at]) for at in set(owner)]


def measure(recipe: str, data: str, split: str, spread: str, seed: int = 0) -> dict:
    evaluation = federate(sites_for(data, split, spread, seed), Settings(recipe=recipe, seed=seed))[1].evaluation
    fused = evaluation.fused
    return (
        fused.model_dump(include={"accuracy", "macro_f1", "auc"})
        | fused.detection.model_dump()
        | {"counts": evaluation.score_counts}
    )


def member_against_library(member: str, data: str, seed: int = 0) -> dict:
    (site,) = sites_for(data, "clean", "one", seed)
    rows = np.sort(np.random.default_rng(seed).permutation(len(site.records))[:_MEMBER_ROWS])
    sites = [Site("site-0", site.records.take(rows), site.is_test[rows])]
    pool = pool_of(sites, seed)

    def adaboost(pool, rows, labels):
        values, model = np.nan_to_num(pool.values, nan=-1), AdaBoostClassifier(n_estimators=250, learning_rate=0.5)
        scores = OneVsRestClassifier(model).fit(values[rows], labels).decision_function(values[pool.is_test])
        return scores if scores.ndim > 1 else np.column_stack([0 * scores, scores])

    theirs = baselines.trained(pool, adaboost, pool.is_learnable) if member == "adaboost" else None
    theirs = theirs or baselines.BASELINES["pooled-lightgbm"](pool)[0]
    ours = federate(sites, Settings(members={member: {}}, seed=seed))[1].evaluation.members[member]
    return {"ours": ours.macro_f1, "theirs": theirs.macro_f1}


def figure(run: dict, measure: str) -> str:
    own = f"{run['accuracy']:.2%}" if measure == "accuracy" else f"{run['f1']:.3f}"
    return f"{own} ({run['false_alarm_rate']:.2%})"


def missed_at(run: dict, false_alarms: int) -> tuple[int, int]:
    """Attacks missed, and false alarms, at the lowest threshold that raises no more than so many."""
    _, benign, attacks = np.array(run["counts"])[::-1].T
    above = np.cumsum(benign) <= false_alarms
    return int(attacks[~above].sum()), int(benign[above].sum())


def mean_runs(name: str, function, jobs: list, key: str) -> dict:
    """On IoT-23, macro-F1 turns on classes of a few test rows, so there it is the mean of three seeds."""
    repeats = {job: [job, *((*job, seed) for seed in SEEDS[1:] if "iot-23" in job)] for job in jobs}
    runs = kept_runs(name, function, [each for group in repeats.values() for each in group])
    return {job: np.mean([runs[each][key] for each in group]) for job, group in repeats.items()}


def main() -> None:
    ways = {"Its protocol, one site": ("paper", "one"), "Clean split, one site": ("clean", "one")}
    ways |= {"Clean split, 8 skewed sites": ("clean", "skewed")}
    jobs = [(r, data, *way) for r, (data, *_) in PAPERS.items() for way in (*ways.values(), ("clean", "iid"))]
    jobs += [("default", "grid", split, "iid") for split in ("paper", "clean")]
    runs = kept_runs("papers", measure, [*jobs, ("default", "iot-23", "clean", "skewed")])
    publish(
        "papers.md",
        "papers",
        (
            {"Recipe": f"`{recipe}`", "Our data": NAMES[data], "Measure": name, "Published": published}
            | {heading: figure(runs[recipe, data, *way], name) for heading, way in ways.items()}
            for recipe, (data, name, published) in PAPERS.items()
        ),
    )
    clean = mean_runs(
        "papers", measure, [job for job in jobs if job[2:] in (("clean", "one"), ("clean", "iid"))], "macro_f1"
    )
    pairs = {r: [clean[r, data, "clean", spread] for spread in ("one", "iid")] for r, (data, *_) in PAPERS.items()}
    publish(
        "papers.md",
        "iid",
        (
            {
                "Recipe": f"`{recipe}`",
                "One site": f"{one:.3f}",
                "8 iid sites": f"{iid:.3f}",
                "Difference": f"{iid - one:+.3f}",
            }
            for recipe, (one, iid) in pairs.items()
        ),
    )
    vote = runs["hybrid-vote", "iot-23", "clean", "skewed"]
    missed, false_alarms = missed_at(runs["default", "iot-23", "clean", "skewed"], vote["false_alarms"])
    facts = {
        "Grid, the paper's protocol, 8 iid sites: accuracy": figure(
            runs["default", "grid", "paper", "iid"], "accuracy"
        ),
        "Grid, clean split, 8 iid sites: accuracy": figure(runs["default", "grid", "clean", "iid"], "accuracy"),
        f"IoT-23, where `hybrid-vote` misses {vote['misses']:,} attacks with {vote['false_alarms']:,} false alarms": (
            f"misses {missed:,} with {false_alarms:,}"
        ),
    }
    publish("papers.md", "default", ({"": name, "`default`": value} for name, value in facts.items()))
    members = list(itertools.product(("adaboost", "lightgbm"), NAMES))
    ours, theirs = (mean_runs("members", member_against_library, members, key) for key in ("ours", "theirs"))
    rows = [
        {
            "Member": f"`{job[0]}`",
            "Data": NAMES[job[1]],
            "Ours": f"{ours[job]:.3f}",
            "The library's": f"{theirs[job]:.3f}",
        }
        for job in members
    ]
    publish("papers.md", "members", rows)


if __name__ == "__main__":
    main()

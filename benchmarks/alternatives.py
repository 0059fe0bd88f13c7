"""fedids beside what a user would choose instead. It writes the tables of docs/alternatives.md.

python benchmarks/alternatives.py [pooling] [flower] [links] [scoring] [anomalies] [scaling] [commands]
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

import ablation
import anomaly_peers
import commands
import scaling
import score_race
import tables
from cases import CASES, sites_of, table_folder
from common import SEEDS, kept_runs, publish
from fedids_sim.comparing import pool_of

PAGE = "alternatives.md"
INTRUSION_CASES = [case for case in CASES if case != "grid"]


def pooling() -> None:
    tables.publish_default(ablation.runs([(case, "default") for case in (*CASES, "iot-23")]))


def flower_run(case: str, seed: int) -> dict:
    from flower_peers import PEERS

    pool = pool_of(sites_of(case, table_folder(), seed), seed)
    return {name: peer(pool).macro_f1 for name, peer in PEERS.items()}


def flower() -> None:
    ours = ablation.runs([(case, "default") for case in INTRUSION_CASES])
    theirs, rows = kept_runs("flower", flower_run, [(case, seed) for case in INTRUSION_CASES for seed in SEEDS]), []
    for case in INTRUSION_CASES:
        pooled = ours.each(case, "simulation.pooled.macro_f1").mean()
        scores = {"fedids": ours.each(case, "evaluation.fused.macro_f1").mean()}
        scores |= {name: np.mean([theirs[case, seed][name] for seed in SEEDS]) for name in theirs[case, 0]}
        rows.append({"Case": case} | {name: f"{pooled - score:.3f}" for name, score in scores.items()})
    publish(PAGE, "flower", rows)


def links_run(_: str) -> dict:
    script = Path(__file__).with_name("slow_links.py")
    return json.loads(subprocess.check_output(["unshare", "--net", sys.executable, script]).splitlines()[-1])


def links() -> None:
    (run,) = kept_runs("links", links_run, [("netflow",)], parallel=False).values()
    rows = [
        {"": name, "Seconds": round(its["seconds"]), "MB a site": f"{its['megabytes']:,.0f}"}
        for name, its in run.items()
    ]
    publish(PAGE, "links", rows)


def scoring() -> None:
    (run,) = kept_runs("scoring", score_race.measure, [("ton-skew",)], parallel=False).values()
    rows = [
        {"Rows": f"{int(count):,}"}
        | {
            name: "{:.1f} s, {:,.0f} MB".format(*run[count][key])
            for name, key in (("fedids", "ours"), ("Script", "theirs"))
        }
        for count in run
        if count.isdigit()
    ]
    publish(PAGE, "scoring", [*rows, {"Rows": "one record through the API", "fedids": f"{run['one record']:.2f} ms"}])


def anomalies() -> None:
    cases = ("unsw-skew", "ton-skew", "netflow")
    runs = kept_runs(
        "anomalies", anomaly_peers.measure, [(case, seed) for case in cases for seed in SEEDS], parallel=False
    )
    rows = [
        {"": name}
        | {
            case.partition("-")[0]: f"{np.mean([runs[case, seed][name]['caught'] for seed in SEEDS]):.3f}"
            for case in cases
        }
        | {"Rows a second": f"{np.median([run[name]['speed'] for run in runs.values()]):,.0f}"}
        for name in runs[cases[0], 0]
    ]
    publish(PAGE, "anomalies", rows)


def growth() -> None:
    publish(PAGE, "scaling", kept_runs("scaling", scaling.measure, scaling.JOBS, parallel=False).values())


def each_command() -> None:
    runs = kept_runs("commands", commands.measure, [(100,), (1_000_000,)], parallel=False)
    rows = [
        {"": name} | {f"{flows:,} flows": f"{run[name]:.2f}" for (flows,), run in runs.items()} for name in runs[100,]
    ]
    publish(PAGE, "commands", rows)


PARTS = {"pooling": pooling, "flower": flower, "links": links, "scoring": scoring, "anomalies": anomalies}
PARTS |= {"scaling": growth, "commands": each_command}

if __name__ == "__main__":
    table_folder()
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()

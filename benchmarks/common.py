"""What the benchmarks share: the data, kept runs, and tables for the docs."""

import json
import multiprocessing
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

if not os.environ.get("FEDIDS_DATA"):
    sys.exit("Set FEDIDS_DATA to the folder of public datasets (see docs/benchmarks.md).")
DATA = Path(os.environ["FEDIDS_DATA"])
RUNS = Path(os.environ.get("FEDIDS_RUNS", "runs/benchmarks"))
FEDIDS = str(Path(sys.executable).with_name("fedids"))
SEEDS = (0, 1, 2)
IOT23_CAPTURES = sorted(
    [*DATA.glob("iot-23/zeek/*"), *(file for file in DATA.glob("iot-23/kaggle-pipe/*") if "-42-1" not in file.name)]
)


def spread(values, sign: str = "") -> str:
    return f"{np.mean(values):{sign}.3f} ± {np.std(values, ddof=1):.3f}"


def markdown(records) -> str:
    table = pd.DataFrame(list(records)).fillna("")
    rows = [list(table.columns), ["---"] * table.shape[1], *table.astype(str).to_numpy()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def kept_runs(name: str, measure, jobs, *, parallel: bool = True) -> dict:
    """`measure(*job)` for each job. Results are kept as JSON, so a second call goes on where the first stopped."""
    files = {job: RUNS / name / ("-".join(map(str, job)).replace(":", "") + ".json") for job in jobs}
    (RUNS / name).mkdir(parents=True, exist_ok=True)
    missing = [(measure, job, file) for job, file in files.items() if not file.exists()]
    if missing:  # A fresh process for each, so that no job's memory counts against the next.
        with multiprocessing.get_context("spawn").Pool(os.cpu_count() if parallel else 1, maxtasksperchild=1) as pool:
            pool.starmap(_keep, missing, chunksize=1)
    return {job: json.loads(file.read_text()) for job, file in files.items()}


def _keep(measure, job, file: Path) -> None:
    file.write_text(json.dumps(measure(*job), default=float))


def caught_at_1_percent(scores, is_attack) -> float:
    return float((scores[is_attack] > np.quantile(scores[~is_attack], 0.99)).mean())


def publish(page: str, name: str, records) -> None:
    """Print a table, and put it between its two marks in a page of docs/."""
    text, path = markdown(records), Path(__file__).parents[1] / "docs" / page
    print(text, end="\n\n", flush=True)
    start, end = f"<!-- {name} -->\n", f"\n<!-- end of {name} -->"
    if path.exists() and start in (content := path.read_text()):
        path.write_text(content[: content.index(start)] + start + text + content[content.index(end) :])

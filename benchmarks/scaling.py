"""How a training grows with rows, sites, columns and classes, on made-up tables."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from common import FEDIDS, RUNS
from load import spent

BASE = {"rows": 20_000, "sites": 10, "columns": 50, "classes": 5}
SIZES = [{}, {"sites": 100}, {"columns": 500}, {"classes": 50}, {"rows": 200_000}, {"rows": 2_000_000}]
JOBS = [tuple((BASE | size).values()) for size in SIZES]


def measure(rows: int, sites: int, columns: int, classes: int) -> dict:
    random = np.random.default_rng(0)
    label = random.integers(0, classes, rows) * (random.random(rows) < 0.5)
    centres = random.normal(size=(classes, columns)).astype(np.float32) * (np.arange(columns) < 20)
    table = pd.DataFrame(random.standard_normal((rows, columns), np.float32) + centres[label]).add_prefix("x")
    with tempfile.TemporaryDirectory(dir=RUNS) as scratch:
        folder = Path(scratch)
        table.assign(label=label).to_parquet(folder / "table")
        del table
        flags = "--sites", sites, "--test-share", 0, "--out", folder
        run = spent(FEDIDS, "simulate", folder / "table", *flags, cores=2)
        cost, size = json.loads((folder / "metrics.json").read_text())["cost"], (folder / "model.fedids").stat().st_size
    return {
        "Rows": f"{rows:,}",
        "Sites": sites,
        "Columns": columns,
        "Classes": classes,
        "Seconds": round(run.seconds),
        "Peak MB": f"{run.peak_mb:,.0f}",
        "Trips": cost["round_trips"],
        "Model MB": f"{size / 1e6:.1f}",
        "MB a site": round((cost["bytes_to_each_site"] + cost["bytes_from_each_site"]) / 1e6),
    }

"""What the benchmarks share: the public cases, and Markdown tables."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

if not os.environ.get("FEDIDS_DATA"):
    sys.exit("Set FEDIDS_DATA to the folder of public datasets (see docs/benchmarks.md).")
DATA = Path(os.environ["FEDIDS_DATA"])
SEEDS = (0, 1, 2)
IOT23_CAPTURES = sorted(
    [*DATA.glob("iot-23/zeek/*"), *(file for file in DATA.glob("iot-23/kaggle-pipe/*") if "-42-1" not in file.name)]
)


def spread(values, sign: str = "") -> str:
    return f"{np.mean(values):{sign}.3f} ± {np.std(values, ddof=1):.3f}"


def print_table(records) -> None:
    table = pd.DataFrame(list(records)).fillna("")
    rows = [list(table.columns), ["---"] * table.shape[1], *table.astype(str).to_numpy()]
    print("\n".join(f"| {' | '.join(row)} |" for row in rows), end="\n\n", flush=True)

"""Where the benchmarks find their data, and where they put their runs."""

import os
import re
import sys
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
RUNS = Path(os.environ.get("FEDIDS_RUNS", "runs/benchmarks")).absolute()
FEDIDS = Path(sys.executable).with_name("fedids")

UNSW_NB15 = "unsw-nb15/UNSW_NB15_training-set.zip"
TON_IOT = "ton-iot/train_test_network.parquet"
GRID_STABILITY = "grid-stability/Data_for_UCI_named.csv"


def data_folder() -> Path:
    """The folder of public datasets. Without one, the benchmark exits."""
    if not os.environ.get("FEDIDS_DATA"):
        sys.exit("Set FEDIDS_DATA to the folder of public datasets (see docs/benchmarks.md).")
    return Path(os.environ["FEDIDS_DATA"])


def iot23_captures() -> dict[str, Path]:
    """The eight IoT-23 logs, by the capture's number, such as `34-1`."""
    zeek_logs = data_folder().glob("iot-23/zeek/*")
    converted = [file for file in data_folder().glob("iot-23/kaggle-pipe/*") if "-42-1" not in file.name]
    return {re.findall(r"\d+-1", file.name)[0]: file for file in sorted([*zeek_logs, *converted])}

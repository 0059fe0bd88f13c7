"""`fedids score` against a script with pandas and pooled XGBoost, each as a whole process on one core.

python -m benchmarks.alternatives.scoring
"""

import json
import statistics
import sys
import time
from pathlib import Path

import pandas as pd
import xgboost

from benchmarks.support.cases import CASES, LABEL, case_sites, table_file
from benchmarks.support.commands import Usage, measure_command, scratch_folder
from benchmarks.support.pages import Row, publish
from benchmarks.support.paths import FEDIDS
from benchmarks.support.stored_runs import stored_run
from fedids.model import Model
from fedids_protocol.settings import Settings
from fedids_sim.runtime.federation import federate

_CASE = "ton-skew"
_BENIGN = "normal"
_ROWS = (100, 1_000_000)
_SINGLE_RECORDS = 500
_SCRIPT = """
import json, sys
import numpy as np, pandas as pd, xgboost
folder = sys.argv[1]
about = json.load(open(folder + "/about.json"))
dtypes = {name: pd.CategoricalDtype(values) if values else "float32" for name, values in about["columns"].items()}
rows = pd.read_csv(sys.argv[2], usecols=list(dtypes), dtype=dtypes)[list(dtypes)]
probs = xgboost.Booster(model_file=folder + "/pooled.ubj").inplace_predict(rows)
score = 1 - probs[:, about["benign"]]
names = np.array(about["classes"])[probs.argmax(axis=1)]
pd.DataFrame({"prediction": names, "score": score, "alert": score > 0.5}).to_csv(folder + "/theirs.csv", index=False)
"""


def measure() -> list[Row]:
    """Score a small file and a large one both ways, and then single records through the API."""
    table = pd.read_parquet(table_file(CASES[_CASE].table))
    classes = table.pop(LABEL).astype("category")
    training = federate(case_sites(_CASE, seed=0), Settings()).training
    used_columns = [name for name in table if name.lower() in training.model.feature_schema.sources]
    rows: list[Row] = []
    with scratch_folder() as folder:
        _write_xgboost_model(folder, table[used_columns], classes)
        model = folder / "model.fedids"
        model.write_bytes(training.model_bytes)
        file = folder / "rows.csv"
        for count in _ROWS:
            table.sample(count, replace=True, random_state=0).to_csv(file, index=False)
            ours = measure_command(FEDIDS, "score", model, file, "--out", folder / "ours.csv")
            theirs = measure_command(sys.executable, "-c", _SCRIPT, folder, file)
            rows.append({"Rows": f"{count:,}", "fedids": _time_and_memory(ours), "Script": _time_and_memory(theirs)})
    single_ms = _median_single_record_ms(training.model, table)
    return [*rows, {"Rows": "one record through the API", "fedids": f"{single_ms:.2f} ms"}]


def _write_xgboost_model(folder: Path, features: pd.DataFrame, classes: pd.Series) -> None:
    """Write the two files that the script reads."""
    text_columns = list(features.select_dtypes(exclude="number"))
    features = features.astype(dict.fromkeys(text_columns, "category"))
    options = {"objective": "multi:softprob", "num_class": classes.nunique(), "max_depth": 8, "eta": 0.15}
    matrix = xgboost.DMatrix(features, classes.cat.codes, enable_categorical=True)
    xgboost.train(options, matrix, num_boost_round=100).save_model(folder / "pooled.ubj")

    names = list(classes.cat.categories)
    categories = {name: list(features[name].cat.categories) if name in text_columns else None for name in features}
    about = {"classes": names, "benign": names.index(_BENIGN), "columns": categories}
    (folder / "about.json").write_text(json.dumps(about))


def _median_single_record_ms(model: Model, table: pd.DataFrame) -> float:
    times_ms = []
    for record in table.sample(_SINGLE_RECORDS, random_state=0).to_dict("records"):
        start_s = time.perf_counter()
        model.score(record)
        times_ms.append(1000 * (time.perf_counter() - start_s))
    return statistics.median(times_ms)


def _time_and_memory(usage: Usage) -> str:
    return f"{usage.seconds:.1f} s, {usage.peak_mb:,.0f} MB"


def main() -> None:
    """Measure, and publish the table."""
    publish("alternatives.md", "scoring", stored_run("scoring", measure))


if __name__ == "__main__":
    main()

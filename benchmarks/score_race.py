"""`fedids score` against a script with pandas and pooled XGBoost, each as a whole process on one core."""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import xgboost

from cases import sites_of, table_folder
from common import FEDIDS, RUNS
from fedids_protocol.settings import Settings
from fedids_sim.runtime.federation import federate
from load import spent

ROWS = 1_000_000
_SCRIPT = """
import json, sys
import numpy as np, pandas as pd, xgboost
folder = sys.argv[1]
about = json.load(open(folder + "/about.json"))
kinds = {name: pd.CategoricalDtype(values) if values else "float32" for name, values in about["columns"].items()}
rows = pd.read_csv(sys.argv[2], usecols=list(kinds), dtype=kinds)[list(kinds)]
chances = xgboost.Booster(model_file=folder + "/pooled.ubj").inplace_predict(rows)
score = 1 - chances[:, about["benign"]]
said = np.array(about["classes"])[chances.argmax(axis=1)]
pd.DataFrame({"prediction": said, "score": score, "alert": score > 0.5}).to_csv(folder + "/theirs.csv", index=False)
"""


def measure(case: str) -> dict:
    table = pd.read_parquet(table_folder() / case.partition("-")[0])
    classes = table.pop("target").astype("category")
    outcome = federate(sites_of(case, table_folder(), 0), Settings())[0]
    used = table[[name for name in table if name.lower() in outcome.model.feature_schema.sources]]
    used = used.astype(dict.fromkeys(used.select_dtypes(exclude="number"), "category"))
    options = {"objective": "multi:softprob", "num_class": classes.nunique(), "max_depth": 8, "eta": 0.15}
    booster = xgboost.train(options, xgboost.DMatrix(used, classes.cat.bin_ids, enable_categorical=True), 100)
    names = list(classes.cat.categories)
    about = {"classes": names, "benign": names.index("normal")}
    about["columns"] = {
        name: list(used[name].cat.categories) if used[name].dtype == "category" else None for name in used
    }
    found = {}
    with tempfile.TemporaryDirectory(dir=RUNS) as scratch:
        folder = Path(scratch)
        booster.save_model(folder / "pooled.ubj")
        (folder / "about.json").write_text(json.dumps(about))
        (folder / "model.fedids").write_bytes(outcome.model_bytes)
        for rows in (100, ROWS):
            table.sample(rows, replace=True, random_state=0).to_csv(file := folder / "rows.csv", index=False)
            ours = spent(FEDIDS, "score", folder / "model.fedids", file, "--out", folder / "ours.csv")
            theirs = spent(sys.executable, "-c", _SCRIPT, folder, file)
            found[rows] = {"ours": [ours.seconds, ours.peak_mb], "theirs": [theirs.seconds, theirs.peak_mb]}
    times_ms = []
    for record in table.sample(500, random_state=0).to_dict("records"):
        start = time.perf_counter()
        outcome.model.score(record)
        times_ms.append(1000 * (time.perf_counter() - start))
    return found | {"one record": statistics.median(times_ms)}

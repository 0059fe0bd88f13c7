"""fedids without labels, against River and PyOD on the same benign rows and columns. Each is timed on one core.

python -m benchmarks.alternatives.anomalies
"""

import time
from collections.abc import Callable
from itertools import product
from typing import TypedDict

import numpy as np

from benchmarks.support.cases import CASES, case_sites, concat_sites, site_without_test_rows
from benchmarks.support.measures import caught_at_1_percent
from benchmarks.support.pages import publish
from benchmarks.support.stored_runs import SEEDS, stored_runs
from fedids.types import BoolArray, FloatArray
from fedids_networks.threads import one_thread
from fedids_protocol.settings import Settings
from fedids_sim.runtime.federation import federate

_CASES = ("unsw-skew", "ton-skew", "netflow")
_MAX_ROWS = 10_000  # To train on, and to test on. River takes a minute for many more.

# Scores the test rows when it is called. Higher is more anomalous, shape (test rows,).
Scorer = Callable[[], FloatArray]


class Figures(TypedDict):
    """The fraction of attacks that are caught at 1% false alarms, and the speed of scoring."""

    caught: float
    rows_a_second: float


def _river_trees(training: FloatArray, test: FloatArray) -> Scorer:
    from river import anomaly

    # It expects every input to be from 0 to 1.
    low = training.min(axis=0)
    span = np.maximum(np.ptp(training, axis=0), 1e-9)
    model = anomaly.HalfSpaceTrees(n_trees=25, height=8, window_size=len(training) // 2, seed=0)
    for row in ((training - low) / span).tolist():
        model.learn_one(dict(enumerate(row)))

    def score() -> FloatArray:
        scaled = ((test - low) / span).clip(0, 1)
        return np.array([model.score_one(dict(enumerate(row))) for row in scaled.tolist()])

    return score


def _pyod_autoencoder(training: FloatArray, test: FloatArray) -> Scorer:
    from pyod.models.auto_encoder import AutoEncoder

    model = AutoEncoder(epoch_num=20, batch_size=128, preprocessing=False, verbose=0).fit(training)
    return lambda: model.decision_function(test)


def _pyod_forest(training: FloatArray, test: FloatArray) -> Scorer:
    from pyod.models.iforest import IForest

    model = IForest(random_state=0).fit(training)
    return lambda: model.decision_function(test)


# Each is trained on the first array and will score the second. Both have shape (rows, inputs).
_PEERS = {
    "River half-space trees": _river_trees,
    "PyOD autoencoder": _pyod_autoencoder,
    "PyOD isolation forest": _pyod_forest,
}


def measure(case: str, seed: int) -> dict[str, Figures]:
    """Give each detector's figures. The peers get our scaled inputs ready made, and our time includes making them."""
    random = np.random.default_rng(seed)
    records, is_test = concat_sites(case_sites(case, seed))
    is_benign_training = ~is_test & (records.labels.classes() == 0)
    training = records.take(random.permutation(np.flatnonzero(is_benign_training))[:_MAX_ROWS])
    test = records.take(random.permutation(np.flatnonzero(is_test))[:_MAX_ROWS])
    model = federate([site_without_test_rows("site", training.without_labels())], Settings(seed=seed)).training.model

    schema = model.feature_schema
    training_inputs = schema.dense(schema.encode(training.inputs.columns))
    test_inputs = schema.dense(schema.encode(test.inputs.columns))
    with one_thread():
        scorers: dict[str, Scorer] = {"fedids": lambda: model.score(test.inputs.columns)["score"].to_numpy()}
        scorers["fedids"]()  # Its lookup tables are built on first use, as the peers' are in training.
        scorers |= {name: train(training_inputs, test_inputs) for name, train in _PEERS.items()}
        return {name: _timed(scorer, is_attack=test.labels.classes() > 0) for name, scorer in scorers.items()}


def _timed(scorer: Scorer, is_attack: BoolArray) -> Figures:
    start_s = time.process_time()
    scores = scorer()
    seconds = time.process_time() - start_s
    return Figures(caught=caught_at_1_percent(scores, is_attack), rows_a_second=len(scores) / seconds)


def main() -> None:
    """Measure, and publish the table."""
    runs = stored_runs("anomalies", measure, product(_CASES, SEEDS), parallel=False)
    rows = []
    for name in ("fedids", *_PEERS):
        row = {"": name}
        for case in _CASES:
            caught = [runs[case, seed][name]["caught"] for seed in SEEDS]
            row[CASES[case].table] = f"{np.mean(caught):.3f}"
        speeds = [run[name]["rows_a_second"] for run in runs.values()]
        row["Rows a second"] = f"{np.median(speeds):,.0f}"
        rows.append(row)
    publish("alternatives.md", "anomalies", rows)


if __name__ == "__main__":
    main()

"""The alarm threshold, where only some dozens of benign rows can set it.

python -m benchmarks.thresholds.few_rows
"""

from typing import TypedDict

import numpy as np
import pandas as pd

from benchmarks.support.cases import TEST_SHARE
from benchmarks.support.commands import scratch_folder
from benchmarks.support.measures import pooled_xgboost_scores
from benchmarks.support.pages import Row, publish
from benchmarks.support.paths import UNSW_NB15, data_folder
from benchmarks.support.stored_runs import stored_runs
from fedids.records import Choices
from fedids_protocol.settings import Settings
from fedids_sim.baselines.pool import Pool
from fedids_sim.runtime.federation import federate
from fedids_sim.splits.partitions import Partition
from fedids_sim.splits.sites import make_sites

_ROWS = 3_000
_SITES = 3
_SEEDS = range(20)
_FILES = {"NSL-KDD": "as-downloaded/KDDTest-21.with-header.txt", "UNSW-NB15": UNSW_NB15}
_LEAKS = {"NSL-KDD": ["#correctly_predicted"], "UNSW-NB15": []}  # Columns that give the label away.


class Rates(TypedDict):
    """Fractions of the test rows, at the model's own threshold.

    Attributes:
        caught: Of the attacks.
        false_alarms: Of the benign rows.
        false_alarm_bound: The bound on that, which the model states.
        pooled_caught: By pooled XGBoost, with its threshold put just above the highest benign test row.
    """

    caught: float | None
    false_alarms: float | None
    false_alarm_bound: float | None
    pooled_caught: float


def measure(dataset: str, seed: int) -> Rates:
    """Train with the default settings on one random sample of the dataset."""
    table = pd.read_csv(data_folder() / _FILES[dataset]).drop(columns=_LEAKS[dataset])
    with scratch_folder() as folder:
        table.sample(_ROWS, random_state=seed).to_csv(folder / "sample.csv", index=False)
        sites = make_sites([folder / "sample.csv"], Choices(), _SITES, Partition.parse("iid"), TEST_SHARE, seed)
    training, results = federate(sites, Settings(seed=seed))

    pool = Pool.from_trained(sites)
    pooled_scores = pooled_xgboost_scores(pool)
    is_attack = pool.classes[pool.is_test] > 0
    return Rates(
        caught=results.evaluation.alerts.caught_rate,
        false_alarms=results.evaluation.alerts.false_alarm_rate,
        false_alarm_bound=training.model.alert_thresholds.false_alarm_bound,
        pooled_caught=float(np.mean(pooled_scores[is_attack] > pooled_scores[~is_attack].max())),
    )


def _row(dataset: str) -> Row:
    runs = pd.DataFrame(stored_runs("few-rows", measure, [(dataset, seed) for seed in _SEEDS]).values())
    return {
        "Data": dataset,
        "Caught: mean (worst seed)": f"{runs['caught'].mean():.1%} ({runs['caught'].min():.1%})",
        "False alarms: mean (worst seed)": f"{runs['false_alarms'].mean():.2%} ({runs['false_alarms'].max():.2%})",
        "Stated bound on false alarms": f"{runs['false_alarm_bound'].mean():.1%}",
        "Pooled XGBoost catches": f"{runs['pooled_caught'].mean():.1%}",
        "Worst ratio to it": f"{(runs['caught'] / runs['pooled_caught']).min():.2f}",
    }


def main() -> None:
    """Measure, and publish the table."""
    publish("benchmarks.md", "few-rows", [_row(dataset) for dataset in _FILES])


if __name__ == "__main__":
    main()

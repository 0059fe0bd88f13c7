"""The alarm threshold where only some dozens of benign rows can set it."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from common import DATA, kept_runs, publish
from fedids.model.ensemble import log_softmax
from fedids.model.fusion import attack_log_odds
from fedids.records import Choices
from fedids_protocol.settings import Settings
from fedids_sim.baselines import Pool, boosted
from fedids_sim.runtime.federation import federate
from fedids_sim.splits.partitions import Partition
from fedids_sim.splits.sites import make_sites

ROWS, SITES, SEEDS = 3000, 3, range(20)
DATASETS = {  # File, and its columns that give the label away.
    "NSL-KDD": ("as-downloaded/KDDTest-21.with-header.txt", ["#correctly_predicted"]),
    "UNSW-NB15": ("unsw-nb15/UNSW_NB15_training-set.zip", []),
}


def measure(dataset: str, seed: int) -> dict:
    file, leaks = DATASETS[dataset]
    with tempfile.TemporaryDirectory() as folder:
        sample = Path(folder) / "sample.csv"
        pd.read_csv(DATA / file).drop(columns=leaks).sample(ROWS, random_state=seed).to_csv(sample, index=False)
        sites = make_sites([sample], Choices(), SITES, Partition.parse("iid"), test_share=0.3, seed=seed)
    outcome, results = federate(sites, Settings(seed=seed))
    alerts = results.evaluation.alerts
    return {
        "caught": 1 - alerts.miss_rate,
        "false_alarms": alerts.false_alarm_rate,
        "pooled": caught_without_false_alarms(Pool.of([(site, site.rows) for site in sites])),
        "vouched": outcome.model.alert_thresholds.false_alarm_bound,
    }


def caught_without_false_alarms(pool: Pool) -> float:
    """By pooled XGBoost, with its threshold put just above the highest benign test row."""
    _, labels = np.unique(pool.classes[pool.is_learnable], return_inverse=True)
    scores = attack_log_odds(log_softmax(boosted(pool, pool.is_learnable, labels).astype(np.float64)))
    is_attack = pool.classes[pool.is_test] > 0
    return float(np.mean(scores[is_attack] > scores[~is_attack].max()))


def summary(dataset: str, runs: pd.DataFrame) -> dict:
    return {
        "Data": dataset,
        "Caught: mean (worst seed)": f"{runs['caught'].mean():.1%} ({runs['caught'].min():.1%})",
        "False alarms: mean (worst seed)": f"{runs['false_alarms'].mean():.2%} ({runs['false_alarms'].max():.2%})",
        "Rate vouched for": f"{runs['vouched'].mean():.1%}",
        "Pooled XGBoost catches": f"{runs['pooled'].mean():.1%}",
        "Worst ratio to it": f"{(runs['caught'] / runs['pooled']).min():.2f}",
    }


if __name__ == "__main__":
    found = kept_runs("few-rows", measure, [(dataset, seed) for dataset in DATASETS for seed in SEEDS])
    tables = {dataset: pd.DataFrame([found[dataset, seed] for seed in SEEDS]) for dataset in DATASETS}
    publish("benchmarks.md", "few-rows", [summary(dataset, runs) for dataset, runs in tables.items()])

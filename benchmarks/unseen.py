"""Each class of UNSW-NB15 in turn is left out of training, and must be caught all the same.

python benchmarks/unseen.py
"""

from dataclasses import replace

import numpy as np
from common import DATA, caught_at_1_percent, kept_runs, publish

from fedids.model.ensemble import log_softmax
from fedids.model.fusion import attack_log_odds
from fedids.records import Choices
from fedids_client.dispatch import Site
from fedids_protocol.settings import Settings
from fedids_sim.baselines import Pool, boosted
from fedids_sim.runtime.federation import federate
from fedids_sim.splits.partitions import Partition
from fedids_sim.splits.sites import make_sites

FILE = DATA / "unsw-nb15/UNSW_NB15_training-set.zip"  # fedids leaves out its three TTL columns.
CLASSES = ("Analysis", "Backdoor", "DoS", "Exploits", "Fuzzers", "Generic", "Reconnaissance", "Shellcode", "Worms")


def measure(left_out: str, seed: int) -> dict:
    sites, is_unseen = [], []
    for site in make_sites([FILE], Choices(), 4, Partition.parse("iid"), 0.3, seed):
        labels = site.records.labels
        is_unseen.append(labels.per_row([label.spelling == left_out for label in labels.distinct]) == 1)
        records = site.records.as_history(is_unseen[-1])
        sites.append(Site(site.name, records.take(np.arange(len(records))), site.is_test))
    model = federate(sites, Settings(seed=seed))[0].model
    pool, unseen = Pool.of([(site, site.rows) for site in sites]), np.concatenate(is_unseen)
    judged = unseen | (pool.is_test & (pool.classes == 0))
    ours = np.concatenate([model.predict(site.rows.everything.rows).alert_logit for site in sites])[judged]
    logits = boosted(replace(pool, is_test=judged), pool.is_learnable, pool.classes[pool.is_learnable])
    pooled = attack_log_odds(log_softmax(logits.astype(float)))
    return {"rows": unseen.sum()} | {
        name: caught_at_1_percent(scores, unseen[judged]) for name, scores in (("ours", ours), ("pooled", pooled))
    }


if __name__ == "__main__":
    runs = {name: run for (name, _), run in kept_runs("unseen", measure, [(name, 0) for name in CLASSES]).items()}
    runs["Mean"] = {key: np.mean([run[key] for run in runs.values()]) for key in ("ours", "pooled")}
    rows = [
        {"Left out": name, "Rows": f"{run['rows']:,.0f}" if "rows" in run else ""}
        | {"Federation": f"{run['ours']:.3f}", "Pooled XGBoost": f"{run['pooled']:.3f}"}
        for name, run in runs.items()
    ]
    publish("benchmarks.md", "unseen", rows)

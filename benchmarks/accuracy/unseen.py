"""Each attack class of UNSW-NB15 in turn is left out of training, and must be caught all the same.

python -m benchmarks.accuracy.unseen
"""

from dataclasses import replace
from typing import TypedDict

import numpy as np

from benchmarks.support.cases import TEST_SHARE
from benchmarks.support.measures import caught_at_1_percent, class_names, pooled_xgboost_scores
from benchmarks.support.pages import Row, publish
from benchmarks.support.paths import UNSW_NB15, data_folder
from benchmarks.support.stored_runs import stored_runs
from fedids.records import Choices
from fedids_client.dispatch import Site
from fedids_protocol.settings import Settings
from fedids_sim.baselines.pool import Pool, trained_rows
from fedids_sim.runtime.federation import federate
from fedids_sim.splits.partitions import Partition
from fedids_sim.splits.sites import make_sites

_CLASSES = ("Analysis", "Backdoor", "DoS", "Exploits", "Fuzzers", "Generic", "Reconnaissance", "Shellcode", "Worms")
_SITES = 4


class Caught(TypedDict):
    """The rows of the unseen class, and the fraction of them that each model catches at 1% false alarms."""

    rows: int
    ours: float
    pooled: float


def measure(unseen_class: str, seed: int) -> Caught:
    """Train without this class, and test on all its rows and on the benign test rows."""
    file = data_folder() / UNSW_NB15  # fedids leaves out its three TTL columns, which give the label away.
    whole_sites = make_sites([file], Choices(), _SITES, Partition.parse("iid"), TEST_SHARE, seed)
    is_unseen = np.concatenate([class_names(site.records) == unseen_class for site in whole_sites])
    sites = [_without_class(site, unseen_class) for site in whole_sites]
    model = federate(sites, Settings(seed=seed)).training.model

    pool = Pool.from_trained(sites)
    is_tested = is_unseen | (pool.is_test & (pool.classes == 0))
    our_scores = np.concatenate([model.predict(trained_rows(site).everything.rows).alert_logit for site in sites])
    pooled_scores = pooled_xgboost_scores(replace(pool, is_test=is_tested))
    return Caught(
        rows=int(is_unseen.sum()),
        ours=caught_at_1_percent(our_scores[is_tested], is_unseen[is_tested]),
        pooled=caught_at_1_percent(pooled_scores, is_unseen[is_tested]),
    )


def _without_class(site: Site, name: str) -> Site:
    """The class's rows stay, so that they can be scored, but they lose their label."""
    records = site.records.as_history(class_names(site.records) == name)
    # Taking every row drops the name of the class, which now has none.
    return Site(site.name, records.take(np.arange(len(records))), site.is_test)


def _row(name: str, rows: str, ours: float, pooled: float) -> Row:
    return {"Left out": name, "Rows": rows, "Federation": f"{ours:.3f}", "Pooled XGBoost": f"{pooled:.3f}"}


def main() -> None:
    """Measure, and publish the table."""
    runs = stored_runs("unseen", measure, [(name, 0) for name in _CLASSES])
    rows = [_row(name, f"{run['rows']:,}", run["ours"], run["pooled"]) for (name, _), run in runs.items()]
    mean_ours = float(np.mean([run["ours"] for run in runs.values()]))
    mean_pooled = float(np.mean([run["pooled"] for run in runs.values()]))
    publish("benchmarks.md", "unseen", [*rows, _row("Mean", "", mean_ours, mean_pooled)])


if __name__ == "__main__":
    main()

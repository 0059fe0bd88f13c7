"""How far fedids and Flower's own strategies fall short of pooled XGBoost, in macro-F1.

python -m benchmarks.alternatives.flower
"""

from itertools import product

import numpy as np

from benchmarks.accuracy.trainings import FUSED_MACRO_F1, POOLED_MACRO_F1, Trainings
from benchmarks.alternatives.flower_strategies import STRATEGIES
from benchmarks.support.cases import CASES, case_sites
from benchmarks.support.pages import publish
from benchmarks.support.stored_runs import SEEDS, stored_runs
from fedids_sim.baselines.pool import Pool

_INTRUSION_CASES = [case for case in CASES if case != "grid"]


def measure(case: str, seed: int) -> dict[str, float | None]:
    """Give each strategy's macro-F1."""
    pool = Pool.from_untrained(case_sites(case, seed), seed)
    return {name: train(pool).macro_f1 for name, train in STRATEGIES.items()}


def main() -> None:
    """Measure, and publish the table."""
    ours = Trainings((case, "default") for case in _INTRUSION_CASES)
    theirs = stored_runs("flower", measure, product(_INTRUSION_CASES, SEEDS))
    rows = []
    for case in _INTRUSION_CASES:
        pooled = ours.by_seed(case, POOLED_MACRO_F1).mean()
        row = {"Case": case, "fedids": f"{pooled - ours.by_seed(case, FUSED_MACRO_F1).mean():.3f}"}
        for name in STRATEGIES:
            macro_f1s = np.array([theirs[case, seed][name] for seed in SEEDS])
            row[name] = f"{pooled - macro_f1s.mean():.3f}"
        rows.append(row)
    publish("alternatives.md", "flower", rows)


if __name__ == "__main__":
    main()

"""Each published method: by its paper's protocol, on a clean split, and across sites.

python -m benchmarks.accuracy.papers
"""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any, NamedTuple, TypedDict

import numpy as np
from sklearn.ensemble import AdaBoostClassifier
from sklearn.multiclass import OneVsRestClassifier

from benchmarks.accuracy.paper_splits import DATASET_NAMES, Layout, TestRows, paper_sites
from benchmarks.support.pages import Row, publish, publish_list
from benchmarks.support.stored_runs import SEEDS, stored_runs
from fedids.evaluation.results import Evaluation
from fedids.types import BoolArray, FloatArray, IntArray
from fedids_client.dispatch import Site
from fedids_protocol.settings import Settings
from fedids_sim.baselines.learners import as_logits, fit_and_predict, lightgbm_logits
from fedids_sim.baselines.pool import Pool
from fedids_sim.runtime.federation import federate


class Paper(NamedTuple):
    """Our nearest dataset to a paper's, the measure that the paper reports, and its figure."""

    dataset: str
    measure: str
    published: str


class Experiment(NamedTuple):
    """The arguments of `evaluate`."""

    recipe: str
    dataset: str
    test_rows: TestRows
    layout: Layout
    seed: int = 0


class MacroF1s(TypedDict):
    """Of one of our members, and of the library that it follows."""

    ours: float | None
    theirs: float | None


PAPERS = {  # By recipe.
    "ae-xgb": Paper("grid", "accuracy", "97.73%"),
    "tt-xgb": Paper("grid", "accuracy", "89.42%"),
    "hybrid-vote": Paper("iot-23", "F1", "0.985, with BoT-IoT"),
    "madaboost-ndt": Paper("ton", "accuracy", "98.4% on DS2OS: not reproduced"),
    "gdcc-ed": Paper("iot-23", "F1", "0.884 on BoT-IoT: not reproduced"),
    "dapa-iwgb": Paper("ton", "accuracy", "99.92%"),
}
_PAPER_COLUMNS = {
    "Its protocol, one site": (TestRows.PAPER, Layout.ONE_SITE),
    "Clean split, one site": (TestRows.CLEAN, Layout.ONE_SITE),
    "Clean split, 8 skewed sites": (TestRows.CLEAN, Layout.SKEWED),
}
_MAX_MEMBER_ROWS = 40_000  # scikit-learn's AdaBoost takes minutes on more.


def evaluate(recipe: str, dataset: str, test_rows: TestRows, layout: Layout, seed: int) -> dict[str, Any]:
    """Train once, and give the `Evaluation` as JSON."""
    sites = paper_sites(dataset, test_rows, layout, seed)
    return federate(sites, Settings(recipe=recipe, seed=seed)).results.evaluation.model_dump(mode="json")


def member_against_library(member: str, dataset: str, seed: int) -> MacroF1s:
    """Train `adaboost` or `lightgbm` at one site, and the library's own on the same rows."""
    (whole,) = paper_sites(dataset, TestRows.CLEAN, Layout.ONE_SITE, seed)
    rows = np.sort(np.random.default_rng(seed).permutation(len(whole.records))[:_MAX_MEMBER_ROWS])
    sites = [Site("site-0", whole.records.take(rows), whole.is_test[rows])]
    pool = Pool.from_untrained(sites, seed)
    learner = _adaboost_logits if member == "adaboost" else lightgbm_logits
    theirs = pool.evaluate(fit_and_predict(pool, learner, pool.is_training))
    ours = federate(sites, Settings(members={member: {}}, seed=seed)).results.evaluation.members[member]
    return MacroF1s(ours=ours.macro_f1, theirs=theirs.macro_f1)


def _adaboost_logits(pool: Pool, rows: BoolArray, labels: IntArray) -> FloatArray:
    values = np.nan_to_num(pool.values, nan=-1)
    classifier = OneVsRestClassifier(AdaBoostClassifier(n_estimators=250, learning_rate=0.5))
    return as_logits(classifier.fit(values[rows], labels).decision_function(values[pool.is_test]))


def paper_rows() -> Iterator[Row]:
    """Each paper's figure, beside ours under its protocol and under stricter ones."""
    for recipe, paper in PAPERS.items():
        evaluations = _evaluations(Experiment(recipe, paper.dataset, *way) for way in _PAPER_COLUMNS.values())
        figures = [_with_false_alarms(evaluation, paper.measure) for evaluation in evaluations]
        yield {
            "Recipe": f"`{recipe}`",
            "Our data": DATASET_NAMES[paper.dataset],
            "Measure": paper.measure,
            "Published": paper.published,
            **dict(zip(_PAPER_COLUMNS, figures, strict=True)),
        }


def iid_rows() -> Iterator[Row]:
    """What each recipe's macro-F1 loses when the same rows are spread over sites."""
    for recipe, paper in PAPERS.items():
        one_site = _mean_macro_f1(recipe, paper.dataset, Layout.ONE_SITE)
        iid = _mean_macro_f1(recipe, paper.dataset, Layout.IID)
        yield {
            "Recipe": f"`{recipe}`",
            "One site": f"{one_site:.3f}",
            "8 iid sites": f"{iid:.3f}",
            "Difference": f"{iid - one_site:+.3f}",
        }


def default_recipe_figures() -> dict[str, str]:
    """The default recipe on the papers' ground."""
    grid_paper, grid_clean, iot23, iot23_vote = _evaluations(
        [
            Experiment("default", "grid", TestRows.PAPER, Layout.IID),
            Experiment("default", "grid", TestRows.CLEAN, Layout.IID),
            Experiment("default", "iot-23", TestRows.CLEAN, Layout.SKEWED),
            Experiment("hybrid-vote", "iot-23", TestRows.CLEAN, Layout.SKEWED),
        ]
    )
    vote = iot23_vote.fused.detection
    where = f"IoT-23, where `hybrid-vote` misses {vote.misses:,} attacks with {vote.false_alarms:,} false alarms"
    return {
        "Grid, the paper's protocol, 8 iid sites: accuracy": _with_false_alarms(grid_paper, "accuracy"),
        "Grid, clean split, 8 iid sites: accuracy": _with_false_alarms(grid_clean, "accuracy"),
        where: _misses_within(iot23, vote.false_alarms),
    }


def member_rows() -> Iterator[Row]:
    """Our federated AdaBoost and LightGBM members, beside the libraries' own."""
    for member, dataset in product(("adaboost", "lightgbm"), DATASET_NAMES):
        jobs = [(member, dataset, seed) for seed in _seeds(dataset)]
        runs = stored_runs("members", member_against_library, jobs).values()
        yield {
            "Member": f"`{member}`",
            "Data": DATASET_NAMES[dataset],
            "Ours": f"{_mean(run['ours'] for run in runs):.3f}",
            "The library's": f"{_mean(run['theirs'] for run in runs):.3f}",
        }


def _evaluations(experiments: Iterable[Experiment]) -> list[Evaluation]:
    return [Evaluation.model_validate(run) for run in stored_runs("papers", evaluate, experiments).values()]


def _seeds(dataset: str) -> tuple[int, ...]:
    """On IoT-23, macro-F1 turns on classes of a few test rows, so there it is a mean over seeds."""
    return SEEDS if dataset == "iot-23" else SEEDS[:1]


def _mean_macro_f1(recipe: str, dataset: str, layout: Layout) -> float:
    evaluations = _evaluations(Experiment(recipe, dataset, TestRows.CLEAN, layout, seed) for seed in _seeds(dataset))
    return _mean(evaluation.fused.macro_f1 for evaluation in evaluations)


def _mean(values: Iterable[float | None]) -> float:
    """A missing value makes it NaN."""
    return float(np.array(list(values), float).mean())


def _with_false_alarms(evaluation: Evaluation, measure: str) -> str:
    fused = evaluation.fused
    figure = f"{fused.accuracy:.2%}" if measure == "accuracy" else f"{fused.detection.f1:.3f}"
    return f"{figure} ({fused.detection.false_alarm_rate:.2%})"


def _misses_within(evaluation: Evaluation, max_false_alarms: int) -> str:
    """The attacks missed at the lowest threshold that raises no more false alarms than this."""
    highest_first = np.array(evaluation.score_counts)[::-1]
    _, benign_rows, attack_rows = highest_first.T
    is_above = np.cumsum(benign_rows) <= max_false_alarms
    return f"misses {attack_rows[~is_above].sum():,.0f} with {benign_rows[is_above].sum():,.0f}"


def main() -> None:
    """Measure, and publish the tables."""
    publish("papers.md", "papers", paper_rows())
    publish("papers.md", "iid", iid_rows())
    publish_list("papers.md", "default", default_recipe_figures(), heading="`default`")
    publish("papers.md", "members", member_rows())


if __name__ == "__main__":
    main()

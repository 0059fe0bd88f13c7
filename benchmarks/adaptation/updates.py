"""Each attack class of ToN-IoT in turn is held back from a training, and is then learned in an update.

python -m benchmarks.adaptation.updates

There are eight sites, and each attack is known to one. The update has 200 labelled rows of the new class.
"""

import time
from typing import NamedTuple, TypedDict

import numpy as np
from sklearn.metrics import f1_score

from benchmarks.support.cases import as_base_model, case_sites, site_without_test_rows
from benchmarks.support.measures import class_names
from benchmarks.support.pages import Row, publish
from benchmarks.support.stored_runs import stored_runs
from fedids.features.schema import BinnedBatch
from fedids_protocol.settings import Settings
from fedids_server.training import TrainingResult
from fedids_sim.runtime.federation import federate

_CLASSES = ("backdoor", "ddos", "dos", "injection", "mitm", "password", "ransomware", "scanning", "xss")
_BENIGN = "normal"
_LABELLED_ROWS = 200
_MANY_UPDATES = 50
_MANY_UPDATES_CLASS = "dos"


class Figures(TypedDict):
    """A model on all sites' test rows, and what it cost.

    Attributes:
        new_recall: Of the new class.
        old_macro_f1: Of the other classes, on their rows.
        absent_macro_f1: Of the attack classes of the site that one of the updates goes without.
        false_alarms: The fraction of benign rows that are alarms.
        model_bytes: The size of the model file.
        seconds: Of its training or update.
        rounds: Of its training or update.
    """

    new_recall: float
    old_macro_f1: float
    absent_macro_f1: float
    false_alarms: float
    model_bytes: int
    seconds: float
    rounds: int


class Outcome(TypedDict):
    """Before the update, after it, after one that a site is absent from instead, and after the last of many."""

    before: Figures
    after: Figures
    without_a_site: Figures
    last: Figures


class _Trained(NamedTuple):
    training: TrainingResult
    seconds: float
    rounds: int


class _Experiment:
    """The case `ton-solo`, with the site that has the new class put first."""

    def __init__(self, new_class: str, seed: int) -> None:
        self._new_class = new_class
        self._seed = seed
        sites = case_sites("ton-solo", seed)
        holder = next(site for site in sites if new_class in class_names(site.records))
        others = [site for site in sites if site is not holder]
        self._sites = [holder, *others]
        self._absent = others[_CLASSES.index(new_class) % len(others)]
        candidates = np.flatnonzero((class_names(holder.records) == new_class) & ~holder.is_test)
        self._labelled_rows = np.random.default_rng(seed).permutation(candidates)[:_LABELLED_ROWS]

    def train(self, earlier: _Trained | None = None, *, without_a_site: bool = False, repeat: int = 0) -> _Trained:
        """Train afresh without the new class, or update an earlier model with its labelled rows."""
        cohort = []
        for site in self._sites:
            if without_a_site and site is self._absent:
                continue
            rows = np.flatnonzero(~site.is_test & (class_names(site.records) != self._new_class))
            if earlier and site is self._sites[0]:
                rows = np.concatenate([rows, self._labelled_rows])
            cohort.append(site_without_test_rows(site.name, site.records.take(rows)))
        base = as_base_model(earlier.training) if earlier else None
        start_s = time.perf_counter()
        training, results = federate(cohort, Settings(seed=self._seed + repeat), earlier=base)
        return _Trained(training, time.perf_counter() - start_s, results.cost.round_trips)

    def figures(self, trained: _Trained) -> Figures:
        """Test a model on all sites' test rows."""
        model = trained.training.model
        tests = [site.records.take(np.flatnonzero(site.is_test)) for site in self._sites]
        truth = np.concatenate([class_names(test) for test in tests])
        bin_ids = np.vstack([model.feature_schema.encode(test.inputs.columns) for test in tests])
        predictions = model.predict(BinnedBatch(model.feature_schema, bin_ids))
        predicted = np.array(model.classes)[predictions.log_probs.argmax(axis=1)]
        is_old = truth != self._new_class
        absent_classes = set(class_names(self._absent.records)[self._absent.is_test]) - {_BENIGN}

        def macro_f1(classes: set[str]) -> float:
            return float(f1_score(truth[is_old], predicted[is_old], labels=sorted(classes), average="macro"))

        return Figures(
            new_recall=np.mean(predicted[~is_old] == self._new_class),
            old_macro_f1=macro_f1(set(truth[is_old])),
            absent_macro_f1=macro_f1(absent_classes),
            false_alarms=predictions.alerts[truth == _BENIGN].mean(),
            model_bytes=len(trained.training.model_bytes),
            seconds=trained.seconds,
            rounds=trained.rounds,
        )


def measure(new_class: str, seed: int, updates: int) -> Outcome:
    """Train without the class, and then update so many times in a row."""
    experiment = _Experiment(new_class, seed)
    before = experiment.train()
    without_a_site = experiment.train(before, without_a_site=True)
    after = experiment.train(before)
    last = after
    for repeat in range(1, updates):
        last = experiment.train(last, repeat=repeat)
    return Outcome(
        before=experiment.figures(before),
        after=experiment.figures(after),
        without_a_site=experiment.figures(without_a_site),
        last=experiment.figures(last),
    )


def _one_update_row(new_class: str, outcome: Outcome) -> Row:
    before = outcome["before"]
    after = outcome["after"]
    without = outcome["without_a_site"]
    return {
        "New class": new_class,
        "Its recall": f"{after['new_recall']:.3f}",
        "Old classes' macro-F1": f"{after['old_macro_f1'] - before['old_macro_f1']:+.3f}",
        "False alarms": f"{after['false_alarms']:.2%}",
        "With a site away: recall": f"{without['new_recall']:.3f}",
        "Old classes": f"{without['old_macro_f1'] - before['old_macro_f1']:+.3f}",
        "Those of the absent site": f"{without['absent_macro_f1'] - before['absent_macro_f1']:+.3f}",
        "Rounds": after["rounds"],
        "Time against a training": f"{after['seconds'] / before['seconds']:.2f}",
    }


def _many_updates_row(outcome: Outcome) -> Row:
    before = outcome["before"]
    last = outcome["last"]
    return {
        f"Size after {_MANY_UPDATES} updates": f"{last['model_bytes'] / before['model_bytes']:.2f} times the first",
        f"Recall of {_MANY_UPDATES_CLASS}": f"{last['new_recall']:.3f}",
        "Old classes' macro-F1": f"{last['old_macro_f1'] - before['old_macro_f1']:+.3f}",
        "False alarms": f"{last['false_alarms']:.2%}",
    }


def main() -> None:
    """Measure, and publish the tables."""
    jobs = [(name, 0, _MANY_UPDATES if name == _MANY_UPDATES_CLASS else 1) for name in _CLASSES]
    runs = stored_runs("updates", measure, jobs, parallel=False)
    outcomes = dict(zip(_CLASSES, runs.values(), strict=True))
    publish("benchmarks.md", "updates", [_one_update_row(name, outcome) for name, outcome in outcomes.items()])
    publish("benchmarks.md", "many updates", [_many_updates_row(outcomes[_MANY_UPDATES_CLASS])])


if __name__ == "__main__":
    main()

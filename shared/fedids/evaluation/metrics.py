"""Figures of quality from counts, which is all that a coordinator has."""

import numpy as np

from fedids.types import Array, Strict


class ClassMetrics(Strict):
    rows: int
    precision: float | None
    recall: float | None
    f1: float | None


class DetectionMetrics(Strict):
    """Attack or benign. A share is None where there are no rows to take it of."""

    benign_rows: int
    attack_rows: int
    false_alarms: int
    misses: int
    false_alarm_rate: float | None
    miss_rate: float | None
    f1: float | None

    @property
    def caught(self) -> int:
        return self.attack_rows - self.misses

    @property
    def caught_rate(self) -> float | None:
        return _share(self.caught, self.attack_rows)


class RankingMetrics(Strict):
    auc: float | None
    caught_at_1_percent: float | None  # Of attacks, where 1% of benign rows raise an alarm.


class ClassificationMetrics(RankingMetrics):
    """By the likeliest class. Means are over the classes that have rows."""

    macro_f1: float | None
    mcc: float | None
    balanced_accuracy: float | None
    accuracy: float | None
    detection: DetectionMetrics
    classes: dict[str, ClassMetrics]
    confusion: list[list[int]]  # True class, then predicted class.


def confusion_matrix(truth: Array, predicted: Array, classes: int) -> Array:
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def macro_f1(counts: Array) -> float:
    rows = counts.sum(axis=1)
    return (
        float(np.mean(2 * counts.diagonal()[rows > 0] / (rows + counts.sum(axis=0))[rows > 0])) if rows.any() else 0.0
    )


def detection_metrics(rows: Array, flagged: Array) -> DetectionMetrics:
    """From each class's rows, and how many of them were called attacks. Class 0 is benign."""
    benign, attacks, false_alarms, caught = int(rows[0]), int(rows[1:].sum()), int(flagged[0]), int(flagged[1:].sum())
    return DetectionMetrics(
        benign_rows=benign,
        attack_rows=attacks,
        false_alarms=false_alarms,
        misses=attacks - caught,
        false_alarm_rate=_share(false_alarms, benign),
        miss_rate=_share(attacks - caught, attacks),
        f1=_share(2 * caught, attacks + caught + false_alarms),
    )


def ranking_metrics(histograms: Array) -> RankingMetrics:
    """From the benign rows' and the attacks' counts in ascending cells of the score."""
    benign, attacks = histograms.astype(np.float64)
    if not benign.any() or not attacks.any():
        return RankingMetrics(auc=None, caught_at_1_percent=None)
    below = benign.cumsum()
    last_quiet_cell = int(np.searchsorted(below, 0.99 * below[-1]))
    return RankingMetrics(
        auc=attacks @ (below - benign / 2) / below[-1] / attacks.sum(),
        caught_at_1_percent=attacks[last_quiet_cell + 1 :].sum() / attacks.sum(),
    )


def classification_metrics(counts: Array, histograms: Array, names: list[str]) -> ClassificationMetrics:
    rows, called, right = (
        part.astype(np.float64) for part in (counts.sum(axis=1), counts.sum(axis=0), counts.diagonal())
    )
    total = rows.sum()
    return ClassificationMetrics(
        **ranking_metrics(histograms).model_dump(),
        macro_f1=macro_f1(counts) if total else None,
        mcc=_mcc(rows, called, right),
        balanced_accuracy=float(np.mean(right[rows > 0] / rows[rows > 0])) if total else None,
        accuracy=_share(right.sum(), total),
        detection=detection_metrics(rows, counts[:, 1:].sum(axis=1)),
        classes={
            name: ClassMetrics(
                rows=int(n), precision=_share(hit, said), recall=_share(hit, n), f1=_share(2 * hit, n + said)
            )
            for name, n, said, hit in zip(names, rows, called, right, strict=True)
        },
        confusion=counts.tolist(),
    )


def _mcc(rows: Array, called: Array, right: Array) -> float | None:
    """None where the rows have one class. A model that always predicts one class is no better than chance: 0."""
    if np.count_nonzero(rows) < 2:
        return None
    total = rows.sum()
    spread = np.sqrt((total**2 - called @ called) * (total**2 - rows @ rows))
    return _share(right.sum() * total - rows @ called, spread) or 0.0


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None

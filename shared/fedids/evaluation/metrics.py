"""Metrics from confusion matrices and score histograms, which are all that a coordinator has.

Class 0 is benign. A metric is None where there are no rows to compute it from.
"""

import numpy as np

from fedids.types import Float64Array, IntArray, Strict

_QUIET_FRACTION = 0.99  # Of benign rows, for `caught_at_1_percent`.


class ClassMetrics(Strict):
    """One class against all others. `rows` is how many rows truly have it."""

    rows: int
    precision: float | None
    recall: float | None
    f1: float | None


class DetectionMetrics(Strict):
    """Any attack against benign.

    Attributes:
        benign_rows: How many rows are truly benign.
        attack_rows: How many are truly attacks.
        false_alarms: Benign rows that were taken for attacks.
        misses: Attacks that were taken for benign.
        false_alarm_rate: As a fraction of the benign rows.
        miss_rate: As a fraction of the attacks.
        f1: With attack as the positive class.
    """

    benign_rows: int
    attack_rows: int
    false_alarms: int
    misses: int
    false_alarm_rate: float | None
    miss_rate: float | None
    f1: float | None

    @property
    def caught(self) -> int:
        """The true positives."""
        return self.attack_rows - self.misses

    @property
    def caught_rate(self) -> float | None:
        """The recall."""
        return _fraction(self.caught, self.attack_rows)


class RankingMetrics(Strict):
    """How well a score ranks attacks above benign rows, whatever the threshold.

    Attributes:
        auc: The area under the ROC curve.
        caught_at_1_percent: The recall where at most 1% of benign rows raise an alarm.
    """

    auc: float | None
    caught_at_1_percent: float | None


class ClassificationMetrics(RankingMetrics):
    """With each row's likeliest class as its prediction. Means are over the classes that have rows.

    Attributes:
        macro_f1: The mean of the classes' F1.
        mcc: The Matthews correlation coefficient, over all classes.
        balanced_accuracy: The mean of the classes' recall.
        accuracy: The fraction of rows that get their true class.
        detection: With all attacks as one class.
        classes: By name.
        confusion: Rows, by true class and then by predicted class.
    """

    macro_f1: float | None
    mcc: float | None
    balanced_accuracy: float | None
    accuracy: float | None
    detection: DetectionMetrics
    classes: dict[str, ClassMetrics]
    confusion: list[list[int]]


def confusion_matrix(truth: IntArray, predicted: IntArray, classes: int) -> IntArray:
    """(true class, predicted class) counts, from two arrays of (rows,) class numbers."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def macro_f1(confusion: IntArray) -> float:
    """The mean F1 of the classes that have rows in a confusion matrix, or 0 if none has."""
    true_rows = confusion.sum(axis=1)
    has_rows = true_rows > 0
    if not has_rows.any():
        return 0.0
    true_and_predicted = true_rows + confusion.sum(axis=0)
    return float(np.mean(2 * confusion.diagonal()[has_rows] / true_and_predicted[has_rows]))


def detection_metrics(rows: IntArray | Float64Array, flagged: IntArray) -> DetectionMetrics:
    """From the (classes,) rows of each true class, and how many of them were taken for attacks."""
    benign_rows = int(rows[0])
    attack_rows = int(rows[1:].sum())
    false_alarms = int(flagged[0])
    caught = int(flagged[1:].sum())
    misses = attack_rows - caught
    return DetectionMetrics(
        benign_rows=benign_rows,
        attack_rows=attack_rows,
        false_alarms=false_alarms,
        misses=misses,
        false_alarm_rate=_fraction(false_alarms, benign_rows),
        miss_rate=_fraction(misses, attack_rows),
        f1=_fraction(2 * caught, attack_rows + caught + false_alarms),
    )


def ranking_metrics(histograms: IntArray) -> RankingMetrics:
    """From (2, bins) histograms of a score in ascending bins: the benign rows', and then the attacks'."""
    benign, attacks = histograms.astype(np.float64)
    if not benign.any() or not attacks.any():
        return RankingMetrics(auc=None, caught_at_1_percent=None)
    benign_up_to = benign.cumsum()
    benign_rows = benign_up_to[-1]
    benign_outranked = benign_up_to - benign / 2  # By an attack in each bin. A tie counts half.
    last_quiet_bin = int(np.searchsorted(benign_up_to, _QUIET_FRACTION * benign_rows))
    return RankingMetrics(
        auc=attacks @ benign_outranked / benign_rows / attacks.sum(),
        caught_at_1_percent=attacks[last_quiet_bin + 1 :].sum() / attacks.sum(),
    )


def classification_metrics(confusion: IntArray, histograms: IntArray, names: list[str]) -> ClassificationMetrics:
    """All metrics of one classifier.

    Args:
        confusion: As from `confusion_matrix`.
        histograms: As for `ranking_metrics`.
        names: The classes' names.
    """
    true_rows = confusion.sum(axis=1).astype(np.float64)
    predicted_rows = confusion.sum(axis=0).astype(np.float64)
    correct_rows = confusion.diagonal().astype(np.float64)
    has_rows = true_rows > 0
    recalls = correct_rows[has_rows] / true_rows[has_rows]
    by_class = map(_class_metrics, true_rows, predicted_rows, correct_rows)
    return ClassificationMetrics(
        **ranking_metrics(histograms).model_dump(),
        macro_f1=macro_f1(confusion) if has_rows.any() else None,
        mcc=_mcc(true_rows, predicted_rows, correct_rows),
        balanced_accuracy=float(np.mean(recalls)) if has_rows.any() else None,
        accuracy=_fraction(correct_rows.sum(), true_rows.sum()),
        detection=detection_metrics(true_rows, confusion[:, 1:].sum(axis=1)),
        classes=dict(zip(names, by_class, strict=True)),
        confusion=confusion.tolist(),
    )


def _class_metrics(true_rows: float, predicted_rows: float, correct_rows: float) -> ClassMetrics:
    return ClassMetrics(
        rows=int(true_rows),
        precision=_fraction(correct_rows, predicted_rows),
        recall=_fraction(correct_rows, true_rows),
        f1=_fraction(2 * correct_rows, true_rows + predicted_rows),
    )


def _mcc(true_rows: Float64Array, predicted_rows: Float64Array, correct_rows: Float64Array) -> float | None:
    """None where the rows have one class. A model that always predicts one class is no better than guessing: 0."""
    if np.count_nonzero(true_rows) < 2:
        return None
    total = true_rows.sum()
    covariance = correct_rows.sum() * total - true_rows @ predicted_rows
    predicted_variance = total**2 - predicted_rows @ predicted_rows
    true_variance = total**2 - true_rows @ true_rows
    return _fraction(covariance, np.sqrt(predicted_variance * true_variance)) or 0.0


def _fraction(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None

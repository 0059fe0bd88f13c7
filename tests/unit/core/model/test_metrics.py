import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from fedids.evaluation import metrics


@given(st.integers(0, 1000))
def test_figures_from_counts_equal_scikit_learns(seed):
    random = np.random.default_rng(seed)
    truth = random.integers(0, 4, 300)
    predicted = np.where(random.random(300) < 0.6, truth, random.integers(0, 4, 300))
    scores = random.integers(0, 30, 300) + 10 * (truth > 0)
    histograms = np.array([np.bincount(scores[side], minlength=40) for side in (truth == 0, truth > 0)])
    found = metrics.classification_metrics(metrics.confusion_matrix(truth, predicted, 4), histograms, list("abcd"))
    assert found.macro_f1 == pytest.approx(reference.f1_score(truth, predicted, average="macro"))
    assert found.mcc == pytest.approx(reference.matthews_corrcoef(truth, predicted))
    assert found.balanced_accuracy == pytest.approx(reference.balanced_accuracy_score(truth, predicted))
    assert found.auc == pytest.approx(reference.roc_auc_score(truth > 0, scores))
    assert found.detection.f1 == pytest.approx(reference.f1_score(truth > 0, predicted > 0))
    assert found.detection.false_alarm_rate == pytest.approx(np.mean(predicted[truth == 0] > 0))
    assert found.classes["c"].precision == pytest.approx(np.mean(truth[predicted == 2] == 2))


def test_a_figure_without_rows_is_absent_and_not_zero():
    found = metrics.classification_metrics(np.array([[5, 0], [0, 0]]), np.array([[5], [0]]), ["benign", "attack"])
    assert (found.auc, found.detection.miss_rate, found.detection.false_alarm_rate) == (None, None, 0)


def test_a_model_that_predicts_one_class_has_an_mcc_of_zero():
    truth, predicted = np.array([0, 0, 0, 1, 2]), np.zeros(5, int)
    found = metrics.classification_metrics(
        metrics.confusion_matrix(truth, predicted, 3), np.array([[3], [2]]), list("abc")
    )
    assert found.mcc == reference.matthews_corrcoef(truth, predicted) == 0

"""Questions about a trained model, answered on rows that it did not learn from."""

from typing import Literal

import numpy as np

from fedids import metrics
from fedids.base import Array
from fedids.ensemble import AUTOENCODER
from fedids.fusion import MAX_LOG_ODDS, Alarm, Fusion
from fedids.model import Model
from fedids.results import Evaluation
from fedids_protocol.questions.base import Question
from fedids_protocol.questions.learning import Fit, Part
from fedids_protocol.sums import Sum

# Scores are counted in cells that include their upper edge, as an alert needs a score above the threshold.
SCORE_EDGES = np.linspace(-MAX_LOG_ODDS, MAX_LOG_ODDS, 3001)


def score_histogram(scores: Array) -> Array:
    return np.bincount(np.searchsorted(SCORE_EDGES[:-1], scores), minlength=len(SCORE_EDGES))


class Judging(Question):
    pass


class TryModel(Judging):
    """The trained members, in a model file whose fusion and alarm are not settled yet."""

    kind: Literal["try_model"] = "try_model"
    model: bytes


class FitFusion(Judging, Fit):
    """One block: the classifiers' weights, the anomaly weight, and the classes' offsets."""

    kind: Literal["fit_fusion"] = "fit_fusion"


class TryFusions(Judging):
    """For each fusion on the validation rows: its confusion, its loss, and the rows that needed every member."""

    kind: Literal["try_fusions"] = "try_fusions"
    fusions: list[Fusion]
    classes: int

    def sums(self) -> list[Sum]:
        count = len(self.fusions)
        return [Sum((count, self.classes, self.classes)), Sum((count,), 1e6, bits=64), Sum((count,))]


class ViewScores(Judging):
    """Histograms of the benign validation rows' log-odds and anomaly scores."""

    kind: Literal["view_scores"] = "view_scores"
    fusion: Fusion

    def sums(self) -> list[Sum]:
        return [Sum((2, len(SCORE_EDGES)))]


class Evaluate(Judging):
    """Confusions of the model and of each classifier; their score histograms and the autoencoder's; alerts by class."""

    kind: Literal["evaluate"] = "evaluate"
    fusion: Fusion
    alarm: Alarm
    part: Part

    def sums(self) -> list[Sum]:
        classes, judges = len(self.fusion.offsets), 1 + len(self.fusion.weights)
        return [Sum((judges, classes, classes)), Sum((judges + 1, 2, len(SCORE_EDGES))), Sum((classes,))]


def evaluation(totals: list[Array], model: Model, part: Part) -> Evaluation:
    """The figures in an answer to `Evaluate`, be it the total or one site's own."""
    confusions, histograms, alerts = totals
    fused, *members = (metrics.figures(*pair, model.classes) for pair in zip(confusions, histograms[:-1], strict=True))
    return Evaluation(
        rows="test" if part == Part.TEST else "validation",
        fused=fused,
        alerts=metrics.detection(confusions[0].sum(axis=1), alerts),
        alerts_by_class=dict(zip(model.classes, alerts.tolist(), strict=True)),
        members=dict(zip(model.ensemble.classifiers, members, strict=True)),
        anomaly_members={AUTOENCODER: metrics.ranking(histograms[-1])},
    )

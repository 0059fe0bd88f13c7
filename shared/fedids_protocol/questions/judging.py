"""Questions about a trained model, answered on rows that it did not learn from."""

from typing import Literal

import numpy as np

from fedids import metrics
from fedids.alarm import SCORE_EDGES, Alarm
from fedids.base import Array
from fedids.fusion import Fusion
from fedids.model import Model
from fedids.results import Evaluation, Forecast
from fedids.space import HORIZON
from fedids_protocol.questions.base import Question
from fedids_protocol.questions.learning import Fit, Part
from fedids_protocol.sums import Sum

_CELLS_A_COUNT = 5


class Judging(Question):
    pass


class TryModel(Judging):
    """The trained members, in a model file whose fusion and alarm are not settled yet.

    Sums each anomaly member's histogram of benign validation rows.
    """

    kind: Literal["try_model"] = "try_model"
    model: bytes
    anomaly_members: int

    def sums(self) -> list[Sum]:
        return [Sum((self.anomaly_members, len(SCORE_EDGES)))]


class FitFusion(Judging, Fit):
    """One block: the classifiers' weights, the anomaly members', and the classes' offsets."""

    kind: Literal["fit_fusion"] = "fit_fusion"
    anomaly_levels: list[float]


class TryFusions(Judging):
    """For each fusion on the validation rows: its confusion and its loss."""

    kind: Literal["try_fusions"] = "try_fusions"
    fusions: list[Fusion]
    classes: int

    def sums(self) -> list[Sum]:
        count = len(self.fusions)
        return [Sum((count, self.classes, self.classes)), Sum((count,), 1e6, bits=64)]


class ViewScores(Judging):
    """For each fusion, histograms of validation rows: benign log-odds, benign anomaly scores, and attacks' log-odds."""

    kind: Literal["view_scores"] = "view_scores"
    fusions: list[Fusion]

    def sums(self) -> list[Sum]:
        return [Sum((len(self.fusions), 3, len(SCORE_EDGES)))]


class TryGates(Judging):
    """For rows that the first classifier calls benign and attacks, and for each gate: how many it would decide alone,
    and how many of those would then change their class or their alert.
    """

    kind: Literal["try_gates"] = "try_gates"
    fusion: Fusion
    alarm: Alarm
    gates: list[float]

    def sums(self) -> list[Sum]:
        return [Sum((2, len(self.gates), 2))]


class Evaluate(Judging):
    """Confusions of the model and of each classifier; score histograms of those and of the anomaly members; alerts by
    class; each column's importance; and a forecast's errors. The last two end with their count of rows.
    """

    kind: Literal["evaluate"] = "evaluate"
    fusion: Fusion
    alarm: Alarm
    part: Part
    classes: int
    columns: int  # 0 leaves out their importance.
    forecaster: str | None = None

    def sums(self) -> list[Sum]:
        classes, judges = self.classes, 1 + len(self.fusion.weights)
        return [
            Sum((judges, classes, classes)),
            Sum((judges + len(self.fusion.anomaly_weights), 2, len(SCORE_EDGES))),
            Sum((classes,)),
            Sum((self.columns + 1,), 1e6, bits=64),
            Sum((2 * HORIZON + 1,), 1e9, bits=64),
        ]

    def figures(self, totals: list[Array], model: Model) -> Evaluation:
        """The figures in an answer, be it the total or one site's own."""
        confusions, histograms, alerts, moves, misses = totals
        fused, *members = (metrics.figures(*pair, model.classes) for pair in zip(confusions, histograms, strict=False))
        rankings = map(metrics.ranking, histograms[len(confusions) :])
        counts = np.add.reduceat(histograms[0], np.r_[0, 1 : len(SCORE_EDGES) : _CELLS_A_COUNT], axis=1)
        cells = zip(SCORE_EDGES[::_CELLS_A_COUNT].round(1).tolist(), *counts.tolist(), strict=True)
        errors, of_repeating = np.split(misses[:-1] / max(1, misses[-1]), 2)
        forecast = Forecast(member=self.forecaster or "", errors=list(errors), errors_of_repeating=list(of_repeating))
        return Evaluation(
            rows="test" if self.part == Part.TEST else "validation",
            fused=fused,
            alerts=metrics.detection(confusions[0].sum(axis=1), alerts),
            alerts_by_class=dict(zip(model.classes, alerts.tolist(), strict=True)),
            members=dict(zip(model.ensemble.classifiers, members, strict=True)),
            anomaly_members=dict(zip(model.ensemble.anomaly_members, rankings, strict=True)),
            score_counts=[cell for cell in cells if cell[1] or cell[2]],
            importance=dict(zip(model.space.names, (moves[:-1] / max(1, moves[-1])).round(6).tolist(), strict=False)),
            forecast=forecast if self.forecaster else None,
        )

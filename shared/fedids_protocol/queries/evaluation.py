"""Questions about a trained model, answered on rows that it did not learn from."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fedids.evaluation import metrics
from fedids.evaluation.results import Evaluation, Forecast
from fedids.features.schema import HORIZON
from fedids.model import Model
from fedids.model.fusion import Fusion
from fedids.model.thresholds import SCORE_EDGES, AlertThresholds
from fedids.types import Array
from fedids_protocol.queries.begin import Split
from fedids_protocol.queries.neural import Fit
from fedids_protocol.query import Query
from fedids_protocol.secagg.fixed_point import AggregateSpec

_CELLS_A_COUNT = 5


class EvaluationQuery(Query):
    pass


class TryModel(EvaluationQuery):
    """The trained members, in a model file whose fusion and alarm are not settled yet.

    Sums each anomaly member's histogram of benign validation rows.
    """

    kind: Literal["try_model"] = "try_model"
    model: bytes
    anomaly_members: int

    def sums(self) -> list[AggregateSpec]:
        return [AggregateSpec((self.anomaly_members, len(SCORE_EDGES)))]


class FitFusion(EvaluationQuery, Fit):
    """One block: the classifiers' weights, the anomaly members', and the classes' offsets."""

    kind: Literal["fit_fusion"] = "fit_fusion"
    anomaly_levels: list[float]


class TryFusions(EvaluationQuery):
    """For each fusion on the validation rows: its confusion and its loss."""

    kind: Literal["try_fusions"] = "try_fusions"
    fusions: list[Fusion]
    classes: int

    def sums(self) -> list[AggregateSpec]:
        count = len(self.fusions)
        return [AggregateSpec((count, self.classes, self.classes)), AggregateSpec((count,), 1e6, bits=64)]


class ViewScores(EvaluationQuery):
    """For each fusion, histograms of validation rows: benign log-odds, benign anomaly scores, and attacks' log-odds."""

    kind: Literal["view_scores"] = "view_scores"
    fusions: list[Fusion]

    def sums(self) -> list[AggregateSpec]:
        return [AggregateSpec((len(self.fusions), 3, len(SCORE_EDGES)))]


class TryEarlyExits(EvaluationQuery):
    """For rows that the first classifier calls benign and attacks, and for each gate: how many it would decide alone,
    and how many of those would then change their class or their alert.
    """

    kind: Literal["try_gates"] = "try_gates"
    fusion: Fusion
    alert_thresholds: AlertThresholds
    exit_thresholds: list[float]

    def sums(self) -> list[AggregateSpec]:
        return [AggregateSpec((2, len(self.exit_thresholds), 2))]


class Evaluate(EvaluationQuery):
    """Confusions of the model and of each classifier; score histograms of those and of the anomaly members; alerts by
    class; each column's importance; and a forecast's errors. The last two end with their count of rows.
    """

    kind: Literal["evaluate"] = "evaluate"
    fusion: Fusion
    alert_thresholds: Annotated[AlertThresholds, Field(alias="alarm")]
    part: Split
    classes: int
    columns: int  # 0 leaves out their importance.
    forecaster: str | None = None

    def sums(self) -> list[AggregateSpec]:
        classes, judges = self.classes, 1 + len(self.fusion.weights)
        return [
            AggregateSpec((judges, classes, classes)),
            AggregateSpec((judges + len(self.fusion.anomaly_weights), 2, len(SCORE_EDGES))),
            AggregateSpec((classes,)),
            AggregateSpec((self.columns + 1,), 1e6, bits=64),
            AggregateSpec((2 * HORIZON + 1,), 1e9, bits=64),
        ]

    def figures(self, totals: list[Array], model: Model) -> Evaluation:
        """The figures in an answer, be it the total or one site's own."""
        confusions, histograms, alerts, moves, misses = totals
        fused, *members = (
            metrics.classification_metrics(*pair, model.classes) for pair in zip(confusions, histograms, strict=False)
        )
        rankings = map(metrics.ranking_metrics, histograms[len(confusions) :])
        counts = np.add.reduceat(histograms[0], np.r_[0, 1 : len(SCORE_EDGES) : _CELLS_A_COUNT], axis=1)
        cells = zip(SCORE_EDGES[::_CELLS_A_COUNT].round(1).tolist(), *counts.tolist(), strict=True)
        errors, of_repeating = np.split(misses[:-1] / max(1, misses[-1]), 2)
        forecast = Forecast(member=self.forecaster or "", errors=list(errors), errors_of_repeating=list(of_repeating))
        return Evaluation(
            rows="test" if self.part == Split.TEST else "validation",
            fused=fused,
            alerts=metrics.detection_metrics(confusions[0].sum(axis=1), alerts),
            alerts_by_class=dict(zip(model.classes, alerts.tolist(), strict=True)),
            members=dict(zip(model.ensemble.classifiers, members, strict=True)),
            anomaly_members=dict(zip(model.ensemble.anomaly_members, rankings, strict=True)),
            score_counts=[cell for cell in cells if cell[1] or cell[2]],
            importance=dict(
                zip(model.feature_schema.names, (moves[:-1] / max(1, moves[-1])).round(6).tolist(), strict=False)
            ),
            forecast=forecast if self.forecaster else None,
        )

"""A site's verdicts on a trained model, from rows that it did not learn from."""

from dataclasses import replace

import numpy as np

from fedids.evaluation.metrics import confusion_matrix
from fedids.features.schema import HORIZON
from fedids.model import Model
from fedids.model.explain import with_each_column_usual
from fedids.model.fusion import Fusion, attack_log_odds, fusion_terms
from fedids.model.predictions import Predictions
from fedids.model.thresholds import SCORE_EDGES, AlertThresholds, score_histogram
from fedids.types import Array
from fedids_client.data.splits import Examples, SiteRows
from fedids_client.handlers import cross_entropy, forecasts
from fedids_protocol.errors import ProtocolError
from fedids_protocol.queries import evaluation as ask
from fedids_protocol.queries.begin import Split

_IMPORTANCE_CELLS = 6_000  # Rows times columns, at each site.


class _MemberOutputs:
    """What every member thinks of some rows."""

    def __init__(self, model: Model, examples: Examples) -> None:
        self.classes, self._class_count = examples.classes, len(model.classes)
        self.each = model.ensemble.member_log_probs(examples.rows, model.ensemble.classifiers)
        self.anomalies = model.ensemble.anomalies(examples.rows)

    def cascade(self, fusion: Fusion) -> Array:
        fused = fusion.fuse(self.each, self.anomalies)
        return np.where(fusion.is_unsure(self.each[0])[:, None], fused, self.each[0]) if self.each else fused

    def predictions(self, log_probs: Array, fusion: Fusion, alert_thresholds: AlertThresholds) -> Predictions:
        return Predictions(
            log_probs, attack_log_odds(log_probs), fusion.anomaly_score(self.anomalies), alert_thresholds
        )

    def benign_histograms(self, scores: Array | list[Array]) -> Array:
        return np.reshape([score_histogram(values[self.classes == 0]) for values in scores], (-1, len(SCORE_EDGES)))

    def score_histograms(self, fusion: Fusion) -> Array:
        log_odds = attack_log_odds(self.cascade(fusion))
        benign = self.benign_histograms([log_odds, fusion.anomaly_score(self.anomalies)])
        return np.vstack([benign, score_histogram(log_odds[self.classes > 0])])

    def confusion(self, log_probs: Array) -> Array:
        return confusion_matrix(self.classes, log_probs.argmax(axis=1), self._class_count)


class Evaluator:
    def __init__(self, site: SiteRows, model: Model) -> None:
        self._site, self._model = site, model
        self._validation = _MemberOutputs(model, site.validation)
        self._sample_weight = site.global_schema.row_weights(site.settings.fusion_power)[site.validation.classes]
        self.evaluation: list[Array] | None = None  # The site's own figures, of which only the total leaves.

    def answer(self, query: ask.EvaluationQuery) -> list[Array]:
        rows = self._validation
        match query:
            case ask.TryModel():
                return [rows.benign_histograms(rows.anomalies)]
            case ask.FitFusion():
                return self._fit_fusion(query)
            case ask.TryFusions():
                fused = [rows.cascade(fusion) for fusion in query.fusions]
                return [
                    np.array([rows.confusion(log_probs) for log_probs in fused]),
                    np.array([cross_entropy.loss(log_probs, rows.classes, self._sample_weight) for log_probs in fused]),
                ]
            case ask.ViewScores():
                return [np.array([rows.score_histograms(fusion) for fusion in query.fusions])]
            case ask.TryEarlyExits():
                return [self._try_early_exits(query)]
            case ask.Evaluate():
                self.evaluation = self._evaluate(query)
                return self.evaluation
        raise ProtocolError("no such question about a model")

    def _fit_fusion(self, query: ask.FitFusion) -> list[Array]:
        rows = self._validation
        terms = fusion_terms(
            rows.each, rows.anomalies - np.reshape(query.anomaly_levels, (-1, 1)), len(self._model.classes)
        )
        weights, offsets = np.split(query.weights[0], [len(terms)])
        logits = np.tensordot(weights, terms, axes=1) + offsets
        loss, grad, log_probs = cross_entropy.loss_and_grad(logits, rows.classes, self._sample_weight)
        answer = [np.array([loss]), np.concatenate([np.tensordot(terms, grad), grad.sum(axis=0)])[None]]
        if query.with_hessian:
            # The Hessian is the covariance, over the classes' probabilities, of what the parameters multiply.
            weighted = log_probs * self._sample_weight[:, None]
            means = np.hstack([np.einsum("tnk,nk->nt", terms, log_probs), log_probs])
            across = np.einsum("tnk,nk->tk", terms, weighted)
            squares = np.tensordot(terms * weighted, terms, axes=([1, 2], [1, 2]))
            moments = np.block([[squares, across], [across.T, np.diag(weighted.sum(axis=0))]])
            answer.append((moments - (means.T * self._sample_weight) @ means)[None])
        return answer

    def _try_early_exits(self, query: ask.TryEarlyExits) -> Array:
        rows, first = self._validation, self._validation.each[0]
        alone, fused = (
            rows.predictions(c, query.fusion, query.alert_thresholds) for c in (first, rows.cascade(query.fusion))
        )
        is_changed = (alone.alerts != fused.alerts) | (first.argmax(axis=1) != fused.log_probs.argmax(axis=1))
        is_sure = np.exp(first.max(axis=1)) > np.reshape(query.exit_thresholds, (-1, 1))
        sides = [is_sure & ((first.argmax(axis=1) > 0) == is_attack) for is_attack in (False, True)]
        return np.array([np.column_stack([side.sum(axis=1), (side & is_changed).sum(axis=1)]) for side in sides])

    def _evaluate(self, query: ask.Evaluate) -> list[Array]:
        examples = self._site.test if query.part == Split.TEST else self._site.validation
        rows = _MemberOutputs(self._model, examples) if query.part == Split.TEST else self._validation
        predictions = rows.predictions(rows.cascade(query.fusion), query.fusion, query.alert_thresholds)
        scores = [predictions.alert_logit, *map(attack_log_odds, rows.each), *rows.anomalies]
        sides = rows.classes == 0, rows.classes > 0
        forecaster = self._model.ensemble.networks.get(query.forecaster or "")
        return [
            np.array([rows.confusion(log_probs) for log_probs in (predictions.log_probs, *rows.each)]),
            np.array([[score_histogram(values[side]) for side in sides] for values in scores]),
            np.bincount(rows.classes[predictions.alerts], minlength=len(self._model.classes)),
            self._importance(replace(self._model, fusion=query.fusion), examples, predictions.log_probs)
            if query.columns
            else np.zeros(1),
            forecasts.squared_errors(forecaster, examples.rows) if forecaster else np.zeros(2 * HORIZON + 1),
        ]

    def _importance(self, model: Model, examples: Examples, log_probs: Array) -> Array:
        """The summed move of some rows' probabilities when each column is made usual, and the count of those rows."""
        columns = len(model.feature_schema.columns)
        # Drawn by class weight, or benign rows alone would decide.
        sample_keys = self._site.random("importance").exponential(1 / examples.sample_weight)
        some = np.argsort(sample_keys)[: max(10, _IMPORTANCE_CELLS // columns)]
        moved = np.exp(model.predict(with_each_column_usual(examples.rows.take(some))).log_probs)
        moves = np.abs(moved.reshape(len(some), columns, log_probs.shape[1]) - np.exp(log_probs[some])[:, None]) / 2
        return np.append(moves.sum(axis=(0, 2)), len(some))

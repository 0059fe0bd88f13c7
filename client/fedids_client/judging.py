"""A site's verdicts on a trained model, from rows that it did not learn from."""

from dataclasses import replace

import numpy as np

from fedids.alarm import SCORE_EDGES, Alarm, score_histogram
from fedids.base import Array
from fedids.fusion import Fusion, attack_log_odds, fusion_terms
from fedids.influence import with_each_column_usual
from fedids.metrics import confusion
from fedids.model import Model, Verdicts
from fedids.space import HORIZON
from fedids_client import forecasts, softmax
from fedids_client.rows import Examples, SiteRows
from fedids_protocol.errors import ProtocolError
from fedids_protocol.questions import judging as ask
from fedids_protocol.questions.learning import Part

_IMPORTANCE_CELLS = 6_000  # Rows times columns, at each site.


class _Opinions:
    """What every member thinks of some rows."""

    def __init__(self, model: Model, examples: Examples) -> None:
        self.classes, self._class_count = examples.classes, len(model.classes)
        self.each = model.ensemble.opinions(examples.rows, model.ensemble.classifiers)
        self.anomalies = model.ensemble.anomalies(examples.rows)

    def cascade(self, fusion: Fusion) -> Array:
        fused = fusion.fuse(self.each, self.anomalies)
        return np.where(fusion.is_unsure(self.each[0])[:, None], fused, self.each[0]) if self.each else fused

    def verdicts(self, chances: Array, fusion: Fusion, alarm: Alarm) -> Verdicts:
        return Verdicts(chances, attack_log_odds(chances), fusion.strangeness(self.anomalies), alarm)

    def benign_histograms(self, scores: Array | list[Array]) -> Array:
        return np.reshape([score_histogram(values[self.classes == 0]) for values in scores], (-1, len(SCORE_EDGES)))

    def score_histograms(self, fusion: Fusion) -> Array:
        log_odds = attack_log_odds(self.cascade(fusion))
        benign = self.benign_histograms([log_odds, fusion.strangeness(self.anomalies)])
        return np.vstack([benign, score_histogram(log_odds[self.classes > 0])])

    def confusion(self, log_chances: Array) -> Array:
        return confusion(self.classes, log_chances.argmax(axis=1), self._class_count)


class Judge:
    def __init__(self, site: SiteRows, model: Model) -> None:
        self._site, self._model = site, model
        self._validation = _Opinions(model, site.validation)
        self._shares = site.plan.row_shares(site.settings.fusion_power)[site.validation.classes]
        self.evaluation: list[Array] | None = None  # The site's own figures, of which only the total leaves.

    def answer(self, question: ask.Judging) -> list[Array]:
        rows = self._validation
        match question:
            case ask.TryModel():
                return [rows.benign_histograms(rows.anomalies)]
            case ask.FitFusion():
                return self._fit_fusion(question)
            case ask.TryFusions():
                fused = [rows.cascade(fusion) for fusion in question.fusions]
                return [
                    np.array([rows.confusion(chances) for chances in fused]),
                    np.array([softmax.loss(chances, rows.classes, self._shares) for chances in fused]),
                ]
            case ask.ViewScores():
                return [np.array([rows.score_histograms(fusion) for fusion in question.fusions])]
            case ask.TryGates():
                return [self._try_gates(question)]
            case ask.Evaluate():
                self.evaluation = self._evaluate(question)
                return self.evaluation
        raise ProtocolError("no such question about a model")

    def _fit_fusion(self, question: ask.FitFusion) -> list[Array]:
        rows = self._validation
        terms = fusion_terms(
            rows.each, rows.anomalies - np.reshape(question.anomaly_levels, (-1, 1)), len(self._model.classes)
        )
        weights, offsets = np.split(question.weights[0], [len(terms)])
        logits = np.tensordot(weights, terms, axes=1) + offsets
        loss, slopes, chances = softmax.loss_and_slopes(logits, rows.classes, self._shares)
        answer = [np.array([loss]), np.concatenate([np.tensordot(terms, slopes), slopes.sum(axis=0)])[None]]
        if question.with_curvature:
            # The Hessian is the covariance, over the classes' probabilities, of what the parameters multiply.
            weighted = chances * self._shares[:, None]
            means = np.hstack([np.einsum("tnk,nk->nt", terms, chances), chances])
            across = np.einsum("tnk,nk->tk", terms, weighted)
            squares = np.tensordot(terms * weighted, terms, axes=([1, 2], [1, 2]))
            moments = np.block([[squares, across], [across.T, np.diag(weighted.sum(axis=0))]])
            answer.append((moments - (means.T * self._shares) @ means)[None])
        return answer

    def _try_gates(self, question: ask.TryGates) -> Array:
        rows, first = self._validation, self._validation.each[0]
        alone, fused = (
            rows.verdicts(c, question.fusion, question.alarm) for c in (first, rows.cascade(question.fusion))
        )
        is_changed = (alone.alerts != fused.alerts) | (first.argmax(axis=1) != fused.chances.argmax(axis=1))
        is_sure = np.exp(first.max(axis=1)) > np.reshape(question.gates, (-1, 1))
        sides = [is_sure & ((first.argmax(axis=1) > 0) == is_attack) for is_attack in (False, True)]
        return np.array([np.column_stack([side.sum(axis=1), (side & is_changed).sum(axis=1)]) for side in sides])

    def _evaluate(self, question: ask.Evaluate) -> list[Array]:
        examples = self._site.test if question.part == Part.TEST else self._site.validation
        rows = _Opinions(self._model, examples) if question.part == Part.TEST else self._validation
        verdicts = rows.verdicts(rows.cascade(question.fusion), question.fusion, question.alarm)
        scores = [verdicts.suspicion, *map(attack_log_odds, rows.each), *rows.anomalies]
        sides = rows.classes == 0, rows.classes > 0
        forecaster = self._model.ensemble.networks.get(question.forecaster or "")
        return [
            np.array([rows.confusion(chances) for chances in (verdicts.chances, *rows.each)]),
            np.array([[score_histogram(values[side]) for side in sides] for values in scores]),
            np.bincount(rows.classes[verdicts.alerts], minlength=len(self._model.classes)),
            self._importance(replace(self._model, fusion=question.fusion), examples, verdicts.chances)
            if question.columns
            else np.zeros(1),
            forecasts.squared_errors(forecaster, examples.rows) if forecaster else np.zeros(2 * HORIZON + 1),
        ]

    def _importance(self, model: Model, examples: Examples, chances: Array) -> Array:
        """The summed move of some rows' probabilities when each column is made usual, and the count of those rows."""
        columns = len(model.space.columns)
        # Drawn by class weight, or benign rows alone would decide.
        lots = self._site.random("importance").exponential(1 / examples.shares)
        some = np.argsort(lots)[: max(10, _IMPORTANCE_CELLS // columns)]
        moved = np.exp(model.verdicts(with_each_column_usual(examples.rows.take(some))).chances)
        moves = np.abs(moved.reshape(len(some), columns, chances.shape[1]) - np.exp(chances[some])[:, None]) / 2
        return np.append(moves.sum(axis=(0, 2)), len(some))

"""A site's verdicts on a trained model, from rows that it did not learn from."""

import numpy as np

from fedids.base import Array
from fedids.fusion import Fusion, attack_log_odds, fusion_terms
from fedids.metrics import confusion
from fedids.model import Model
from fedids_client import softmax
from fedids_client.rows import Examples, SiteRows
from fedids_protocol.errors import ProtocolError
from fedids_protocol.questions import judging as ask
from fedids_protocol.questions.learning import Part
from fedids_protocol.questions.survey import row_shares


class _Opinions:
    """What every member thinks of some rows."""

    def __init__(self, model: Model, examples: Examples) -> None:
        self.classes = examples.classes
        self.each = [model.ensemble.plain_opinion(examples.rows), *model.ensemble.further_opinions(examples.rows)]
        self.anomaly = model.ensemble.anomaly(examples.rows)

    def cascade(self, fusion: Fusion) -> Array:
        return np.where(fusion.is_unsure(self.each[0])[:, None], fusion.fuse(self.each, self.anomaly), self.each[0])

    def confusion(self, log_chances: Array) -> Array:
        return confusion(self.classes, log_chances.argmax(axis=1), log_chances.shape[1])


class Judge:
    def __init__(self, site: SiteRows, model: Model) -> None:
        self._site, self._model = site, model
        self._validation = _Opinions(model, site.validation)
        self._shares = row_shares(site.plan.class_rows, site.settings.fusion_power)[site.validation.classes]
        self.evaluation: list[Array] | None = None  # The site's own figures, of which only the total leaves.

    def answer(self, question: ask.Judging) -> list[Array]:
        rows = self._validation
        match question:
            case ask.FitFusion():
                return self._fit_fusion(question)
            case ask.TryFusions():
                fused = [rows.cascade(fusion) for fusion in question.fusions]
                return [
                    np.array([rows.confusion(chances) for chances in fused]),
                    np.array([softmax.loss(chances, rows.classes, self._shares) for chances in fused]),
                    np.array([fusion.is_unsure(rows.each[0]).sum() for fusion in question.fusions]),
                ]
            case ask.ViewScores():
                scores = attack_log_odds(rows.cascade(question.fusion)), rows.anomaly
                return [np.array([ask.score_histogram(values[rows.classes == 0]) for values in scores])]
            case ask.Evaluate():
                self.evaluation = self._evaluate(question)
                return self.evaluation
        raise ProtocolError("no such question about a model")

    def _fit_fusion(self, question: ask.FitFusion) -> list[Array]:
        rows = self._validation
        terms = fusion_terms(rows.each, rows.anomaly)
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

    def _evaluate(self, question: ask.Evaluate) -> list[Array]:
        rows = _Opinions(self._model, self._site.test) if question.part == Part.TEST else self._validation
        fused, alarm = rows.cascade(question.fusion), question.alarm
        log_odds = attack_log_odds(fused)
        scores = [alarm.suspicion(log_odds, rows.anomaly), *map(attack_log_odds, rows.each), rows.anomaly]
        sides = rows.classes == 0, rows.classes > 0
        return [
            np.array([rows.confusion(chances) for chances in (fused, *rows.each)]),
            np.array([[ask.score_histogram(values[side]) for side in sides] for values in scores]),
            np.bincount(rows.classes[alarm.scores(log_odds, rows.anomaly) > alarm.threshold], minlength=fused.shape[1]),
        ]

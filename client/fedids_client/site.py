"""One site's state during a training."""

from typing import TypeVar

import numpy as np

from fedids import model_file
from fedids.base import Array
from fedids.ensemble import ENCODER_HEAD
from fedids.errors import naming
from fedids.forest import Forest
from fedids.records import Records
from fedids.shapes import Shapes
from fedids_client.boosting import Booster
from fedids_client.embeddings import Embeddings
from fedids_client.heads import Head, Leaves
from fedids_client.judging import Judge
from fedids_client.networks import Trainer
from fedids_client.rows import SiteRows
from fedids_client.survey import Survey
from fedids_protocol.errors import OutOfStepError, ProtocolError
from fedids_protocol.questions import Judging, Question, Surveying, boosting, judging, learning, trees

Prepared = TypeVar("Prepared")


class Site:
    """Answers in the clear. `fedids_client.app` masks the answers before they leave."""

    def __init__(self, name: str, records: Records, is_test: Array) -> None:
        self.name, self.records, self.is_test = name, records, is_test
        self.rows: SiteRows | None = None
        self.judge: Judge | None = None
        self._survey: Survey | None = None
        self._embeddings: Embeddings | None = None
        self._trainers: dict[str, Trainer] = {}
        self._heads: dict[str, Head] = {}
        self._booster: Booster | None = None

    def answer(self, question: Question) -> list[Array]:
        with naming(self.records.source):
            match question:
                case Surveying():
                    self._survey = self._survey or Survey(self.records, self.is_test)
                    return self._survey.answer(question)
                case learning.Begin():
                    self.rows, self._survey = SiteRows(self.name, self.records, self.is_test, question), None
                    return [self.rows.counts()] * question.with_counts
            return self._learn(question, _prepared(self.rows))

    def _learn(self, question: Question, rows: SiteRows) -> list[Array]:
        match question:
            case learning.TrainNetwork():
                if question.round == 0:
                    self._trainers[question.member] = Trainer(question.member, rows)
                return _prepared(self._trainers.get(question.member)).answer(question)
            case trees.ProposeTrees():
                if not len(question.values):
                    self._heads[question.head] = self._new_head(question.head, rows)
                return _prepared(self._heads.get(question.head)).propose(question)
            case trees.ResumeHead():
                self._heads[question.head] = self._new_head(question.head, rows)
                self._heads[question.head].extend(Shapes(question.column, question.threshold))
            case trees.WeighLeaves():
                return _prepared(self._heads.get(question.head)).weigh_leaves()
            case trees.AddTrees():
                return _prepared(self._heads.get(question.head)).add(question)
            case trees.FitLeaves():
                return _prepared(self._heads.get(question.head)).fit(question)
            case trees.SetAside():
                return [np.array([rows.set_aside(_forest(question.forest, rows))])]
            case trees.CountLeaves():
                return [_benign_rows_in_leaves(question, rows)]
            case boosting.WeighCodes():
                self._booster = Booster(rows) if question.turn == 0 else self._booster
                return _prepared(self._booster).weigh_codes(question)
            case boosting.WeighPatterns():
                return _prepared(self._booster).weigh_patterns(question)
            case learning.UseEncoders():
                self._trainers = {}
                self._embeddings = Embeddings(rows, question)
            case learning.FitReadout():
                return _prepared(self._embeddings).fit_readout(question)
            case judging.TryModel():
                self._embeddings, self._booster, self._heads = None, None, {}
                self.judge = Judge(rows, model_file.from_bytes(question.model))
                return self.judge.answer(question)
            case Judging():
                return _prepared(self.judge).answer(question)
            case _:
                raise ProtocolError("it does not know this kind of question")
        return []

    def _new_head(self, name: str, rows: SiteRows) -> Head:
        if name == ENCODER_HEAD:
            return _prepared(self._embeddings).head()
        if name not in rows.settings.members:
            raise ProtocolError(f"there is no head called {name[:60]!r}")
        parts = (rows.training, rows.validation, rows.synthetic)
        training, validation, synthetic = (Leaves(part.rows.codes, part) for part in parts)
        return Head(rows, training, validation, [synthetic])


def _forest(text: bytes, rows: SiteRows) -> Forest:
    if (forest := Forest.from_json(text)).columns != len(rows.plan.space.columns):
        raise ProtocolError("a forest does not fit the columns")
    return forest


def _benign_rows_in_leaves(question: trees.CountLeaves, rows: SiteRows) -> Array:
    if not (shapes := question.shapes()).is_sound(len(rows.plan.space.columns)):
        raise ProtocolError("a tree is malformed")
    return np.bincount(shapes.leaves(rows.benign().rows.codes).ravel(), minlength=shapes.leaf_count)


def _prepared(state: Prepared | None) -> Prepared:
    if state is None:
        raise OutOfStepError("it has not seen the beginning of this stage")
    return state

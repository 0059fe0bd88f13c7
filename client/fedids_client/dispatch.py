"""One site's state during a training."""

from typing import TypeVar

import numpy as np

from fedids.errors import error_context
from fedids.model import model_file
from fedids.model.ensemble import ENCODER_HEAD
from fedids.model.trees.forest import Forest
from fedids.model.trees.structure import TreeStructures
from fedids.records import Records
from fedids.types import Array
from fedids_client.data.splits import SiteRows
from fedids_client.handlers.adaboost import AdaBoostHandler
from fedids_client.handlers.embeddings import Embeddings
from fedids_client.handlers.evaluation import Evaluator
from fedids_client.handlers.gbdt.leaves import GbdtHandler, Leaves
from fedids_client.handlers.neural import NeuralHandler
from fedids_client.handlers.schema.discovery import SchemaHandler
from fedids_protocol.errors import OutOfStepError, ProtocolError
from fedids_protocol.queries import EvaluationQuery, SchemaQuery, adaboost, begin, evaluation, gbdt, neural
from fedids_protocol.query import Query

Prepared = TypeVar("Prepared")


class Site:
    """Answers in the clear. `fedids_client.app` masks the answers before they leave."""

    def __init__(self, name: str, records: Records, is_test: Array) -> None:
        self.name, self.records, self.is_test = name, records, is_test
        self.rows: SiteRows | None = None
        self.evaluator: Evaluator | None = None
        self._schema_handler: SchemaHandler | None = None
        self._embeddings: Embeddings | None = None
        self._trainers: dict[str, NeuralHandler] = {}
        self._gbdts: dict[str, GbdtHandler] = {}
        self._booster: AdaBoostHandler | None = None

    def answer(self, query: Query) -> list[Array]:
        with error_context(self.records.source):
            match query:
                case SchemaQuery():
                    self._schema_handler = self._schema_handler or SchemaHandler(self.records, self.is_test)
                    return self._schema_handler.answer(query)
                case begin.Begin():
                    self.rows, self._schema_handler = SiteRows(self.name, self.records, self.is_test, query), None
                    return [self.rows.counts()] * query.with_counts
            return self._learn(query, _prepared(self.rows))

    def _learn(self, query: Query, rows: SiteRows) -> list[Array]:
        match query:
            case neural.TrainNetwork():
                if query.round == 0:
                    self._trainers[query.member] = NeuralHandler(query.member, rows)
                return _prepared(self._trainers.get(query.member)).answer(query)
            case gbdt.ProposeTrees():
                if not len(query.values):
                    self._gbdts[query.gbdt_member] = self._new_gbdt(query.gbdt_member, rows)
                return _prepared(self._gbdts.get(query.gbdt_member)).propose(query)
            case gbdt.ResumeGbdt():
                self._gbdts[query.gbdt_member] = self._new_gbdt(query.gbdt_member, rows)
                self._gbdts[query.gbdt_member].extend(TreeStructures(query.column, query.threshold))
            case gbdt.WeighLeaves():
                return _prepared(self._gbdts.get(query.gbdt_member)).weigh_leaves()
            case gbdt.AddTrees():
                return _prepared(self._gbdts.get(query.gbdt_member)).add(query)
            case gbdt.FitLeaves():
                return _prepared(self._gbdts.get(query.gbdt_member)).fit(query)
            case gbdt.SetAside():
                return [np.array([rows.set_aside(_forest(query.forest, rows))])]
            case gbdt.CountLeaves():
                return [_benign_rows_in_leaves(query, rows)]
            case adaboost.WeighBins():
                self._booster = AdaBoostHandler(rows) if query.turn == 0 else self._booster
                return _prepared(self._booster).weigh_bins(query)
            case adaboost.WeighPatterns():
                return _prepared(self._booster).weigh_patterns(query)
            case neural.UseEncoders():
                self._trainers = {}
                self._embeddings = Embeddings(rows, query)
            case neural.FitReadout():
                return _prepared(self._embeddings).fit_readout(query)
            case evaluation.TryModel():
                self._embeddings, self._booster, self._gbdts = None, None, {}
                self.evaluator = Evaluator(rows, model_file.from_bytes(query.model))
                return self.evaluator.answer(query)
            case EvaluationQuery():
                return _prepared(self.evaluator).answer(query)
            case _:
                raise ProtocolError("it does not know this kind of question")
        return []

    def _new_gbdt(self, name: str, rows: SiteRows) -> GbdtHandler:
        if name == ENCODER_HEAD:
            return _prepared(self._embeddings).gbdt_member()
        if name not in rows.settings.members:
            raise ProtocolError(f"there is no head called {name[:60]!r}")
        parts = (rows.training, rows.validation, rows.synthetic)
        training, validation, synthetic = (Leaves(part.rows.bin_ids, part) for part in parts)
        return GbdtHandler(rows, training, validation, [synthetic])


def _forest(text: bytes, rows: SiteRows) -> Forest:
    if (forest := Forest.from_json(text)).columns != len(rows.global_schema.feature_schema.columns):
        raise ProtocolError("a forest does not fit the columns")
    return forest


def _benign_rows_in_leaves(query: gbdt.CountLeaves, rows: SiteRows) -> Array:
    if not (structures := query.structures()).is_valid(len(rows.global_schema.feature_schema.columns)):
        raise ProtocolError("a tree is malformed")
    return np.bincount(structures.leaves(rows.benign().rows.bin_ids).ravel(), minlength=structures.leaf_count)


def _prepared(state: Prepared | None) -> Prepared:
    if state is None:
        raise OutOfStepError("it has not seen the beginning of this stage")
    return state

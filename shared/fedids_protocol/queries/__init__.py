"""Everything that a coordinator can ask of a site. Each question states the sums that answer it."""

from fedids_protocol.queries.adaboost import WeighBins, WeighPatterns
from fedids_protocol.queries.begin import Begin
from fedids_protocol.queries.evaluation import (
    Evaluate,
    EvaluationQuery,
    FitFusion,
    TryEarlyExits,
    TryFusions,
    TryModel,
    ViewScores,
)
from fedids_protocol.queries.gbdt import (
    AddTrees,
    CountLeaves,
    FitLeaves,
    ProposeTrees,
    ResumeGbdt,
    SetAside,
    WeighLeaves,
)
from fedids_protocol.queries.neural import FitReadout, TrainNetwork, UseEncoders
from fedids_protocol.queries.schema import (
    CountBins,
    CountClasses,
    CountFlagged,
    CountValues,
    Histograms,
    ListNames,
    ListValues,
    ProfileColumns,
    SchemaQuery,
)

AnyQuery = (
    ListNames
    | ProfileColumns
    | CountClasses
    | ListValues
    | CountValues
    | Histograms
    | CountBins
    | CountFlagged
    | Begin
    | TrainNetwork
    | UseEncoders
    | FitReadout
    | ProposeTrees
    | AddTrees
    | FitLeaves
    | ResumeGbdt
    | WeighLeaves
    | SetAside
    | CountLeaves
    | WeighBins
    | WeighPatterns
    | TryModel
    | TryEarlyExits
    | FitFusion
    | TryFusions
    | ViewScores
    | Evaluate
)

__all__ = ["AnyQuery", "EvaluationQuery", "SchemaQuery"]

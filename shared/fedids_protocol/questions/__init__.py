"""Everything that a coordinator can ask of a site. Each question states the sums that answer it."""

from fedids_protocol.questions.base import Question
from fedids_protocol.questions.judging import Evaluate, FitFusion, Judging, TryFusions, TryModel, ViewScores
from fedids_protocol.questions.learning import (
    AddTrees,
    Begin,
    FitLeaves,
    FitReadout,
    ProposeTrees,
    TrainNetwork,
    UseEncoders,
)
from fedids_protocol.questions.survey import (
    CountClasses,
    CountCodes,
    CountValues,
    Histograms,
    ListNames,
    ListValues,
    ProfileColumns,
    Surveying,
)

AnyQuestion = (
    ListNames
    | ProfileColumns
    | CountClasses
    | ListValues
    | CountValues
    | Histograms
    | CountCodes
    | Begin
    | TrainNetwork
    | UseEncoders
    | FitReadout
    | ProposeTrees
    | AddTrees
    | FitLeaves
    | TryModel
    | FitFusion
    | TryFusions
    | ViewScores
    | Evaluate
)

__all__ = ["AnyQuestion", "Judging", "Question", "Surveying"]

"""Everything that a coordinator can ask of a site. Each question states the sums that answer it."""

from fedids_protocol.questions.base import Question
from fedids_protocol.questions.boosting import WeighCodes, WeighPatterns
from fedids_protocol.questions.judging import Evaluate, FitFusion, Judging, TryFusions, TryGates, TryModel, ViewScores
from fedids_protocol.questions.learning import Begin, FitReadout, TrainNetwork, UseEncoders
from fedids_protocol.questions.survey import (
    CountClasses,
    CountCodes,
    CountFlagged,
    CountValues,
    Histograms,
    ListNames,
    ListValues,
    ProfileColumns,
    Surveying,
)
from fedids_protocol.questions.trees import (
    AddTrees,
    CountLeaves,
    FitLeaves,
    ProposeTrees,
    ResumeHead,
    SetAside,
    WeighLeaves,
)

AnyQuestion = (
    ListNames
    | ProfileColumns
    | CountClasses
    | ListValues
    | CountValues
    | Histograms
    | CountCodes
    | CountFlagged
    | Begin
    | TrainNetwork
    | UseEncoders
    | FitReadout
    | ProposeTrees
    | AddTrees
    | FitLeaves
    | ResumeHead
    | WeighLeaves
    | SetAside
    | CountLeaves
    | WeighCodes
    | WeighPatterns
    | TryModel
    | TryGates
    | FitFusion
    | TryFusions
    | ViewScores
    | Evaluate
)

__all__ = ["AnyQuestion", "Judging", "Question", "Surveying"]

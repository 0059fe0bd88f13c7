"""Everything that a coordinator can ask of a site. Each question states the sums that answer it."""

from fedids_protocol.questions.base import Question
from fedids_protocol.questions.boosting import WeighCodes, WeighPatterns
from fedids_protocol.questions.judging import Evaluate, FitFusion, Judging, TryFusions, TryGates, TryModel, ViewScores
from fedids_protocol.questions.learning import (
    AddTrees,
    Begin,
    CountLeaves,
    FitLeaves,
    FitReadout,
    ProposeTrees,
    ResumeHead,
    SetAside,
    TrainNetwork,
    UseEncoders,
    WeighLeaves,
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

"""Everything that a coordinator can ask of a site, with one module for each stage of a training.

A stage has the same name here, in `fedids_client.handlers`, where sites answer, and in `fedids_server.stages`, where
the coordinator asks. `fedids_protocol.query.Query` says what a new kind of query needs.
"""

from fedids_protocol.queries import (
    adaboost,
    begin,
    evaluation,
    fusion,
    gbdt,
    incremental,
    isolation_forest,
    neural,
    schema,
    thresholds,
)

# What a request may hold. A site finds any other kind malformed.
AnyQuery = (
    schema.ListNames
    | schema.ProfileColumns
    | schema.CountClasses
    | schema.ListValues
    | schema.CountValues
    | schema.Histograms
    | schema.CountBins
    | schema.CountFlagged
    | begin.Begin
    | neural.TrainNetwork
    | neural.UseEncoders
    | neural.StartReadoutFit
    | neural.FitReadout
    | gbdt.StartGbdt
    | gbdt.ProposeTrees
    | gbdt.AddTrees
    | gbdt.FitLeaves
    | gbdt.SetAside
    | adaboost.WeighBins
    | adaboost.WeighPatterns
    | isolation_forest.CountLeaves
    | fusion.TryModel
    | fusion.StartFusionFit
    | fusion.FitFusion
    | fusion.TryFusions
    | thresholds.CountScores
    | thresholds.TryEarlyExits
    | evaluation.Evaluate
    | incremental.ResumeGbdt
    | incremental.WeighLeaves
)

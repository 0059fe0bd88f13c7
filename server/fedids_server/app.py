"""The Flower ServerApp."""

import time
from importlib.metadata import version

from fedids.evaluation.results import Cost, Results
from fedids_protocol import transport
from fedids_protocol.settings import Settings
from fedids_server.checkpoint import Checkpoint
from fedids_server.rounds import RoundRunner, Sites
from fedids_server.stages.incremental.update import BaseModelState
from fedids_server.training import Listener, Training, TrainingResult


def train(
    grid: transport.Grid,
    sites: Sites,
    settings: Settings,
    checkpoint: Checkpoint,
    listener: Listener,
    earlier: BaseModelState | None = None,
) -> tuple[TrainingResult, Results]:
    """Run the ServerApp on a Grid, whether that is simulated or real."""
    outcomes: list[TrainingResult] = []
    start = time.monotonic()
    app = transport.ServerApp()

    @app.main()
    def coordinate(grid: transport.Grid, context: transport.Context) -> None:
        outcomes.append(Training(RoundRunner(grid, sites, checkpoint), checkpoint, settings, listener).run(earlier))

    app(grid, transport.context_for(grid.run.run_id, transport.COORDINATOR_NODE))
    return outcomes[0], _results(outcomes[0], checkpoint, settings, time.monotonic() - start)


def _results(outcome: TrainingResult, checkpoint: Checkpoint, settings: Settings, seconds: float) -> Results:
    model, discovered = outcome.model, outcome.discovered
    notes = outcome.notes + [f"Finished without {', '.join(checkpoint.dropped)}."] * bool(checkpoint.dropped)
    members = (*model.ensemble.classifiers, *model.ensemble.anomaly_members)
    return Results(
        versions={name: version(name) for name in ("fedids", "flwr", "torch", "onnxruntime")},
        settings=settings.model_dump(),
        sites=len(checkpoint.cohort),
        classes=model.classes,
        columns=model.feature_schema.names,
        left_out=discovered.left_out,
        notes=notes,
        evaluation=outcome.evaluation,
        fusion_weights=dict(zip(members, (*model.fusion.weights, *model.fusion.anomaly_weights), strict=True)),
        unsure_share=outcome.unsure_share,
        threshold=model.alert_thresholds.threshold,
        alarm_budget=model.alert_thresholds.budget,
        losses=checkpoint.losses,
        cost=Cost(
            round_trips=checkpoint.rounds,
            bytes_to_each_site=checkpoint.bytes_to_a_site,
            bytes_from_each_site=checkpoint.bytes_from_a_site,
            seconds=seconds,
        ),
    )

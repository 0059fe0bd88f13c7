"""The Flower ServerApp."""

import time
from importlib.metadata import version

from fedids.results import Cost, Results
from fedids_protocol import flower
from fedids_protocol.settings import Settings
from fedids_server.checkpoint import Checkpoint
from fedids_server.driver import Driver, Sites
from fedids_server.stages.update import Earlier
from fedids_server.training import Listener, Outcome, Training


def train(
    grid: flower.Grid,
    sites: Sites,
    settings: Settings,
    checkpoint: Checkpoint,
    listener: Listener,
    earlier: Earlier | None = None,
) -> tuple[Outcome, Results]:
    """Run the ServerApp on a Grid, whether that is simulated or real."""
    outcomes: list[Outcome] = []
    start = time.monotonic()
    app = flower.ServerApp()

    @app.main()
    def coordinate(grid: flower.Grid, context: flower.Context) -> None:
        outcomes.append(Training(Driver(grid, sites, checkpoint), checkpoint, settings, listener).run(earlier))

    app(grid, flower.context_for(grid.run.run_id, flower.COORDINATOR_NODE))
    return outcomes[0], _results(outcomes[0], checkpoint, settings, time.monotonic() - start)


def _results(outcome: Outcome, checkpoint: Checkpoint, settings: Settings, seconds: float) -> Results:
    model, surveyed = outcome.model, outcome.surveyed
    notes = outcome.notes + [f"Finished without {', '.join(checkpoint.dropped)}."] * bool(checkpoint.dropped)
    members = (*model.ensemble.classifiers, *model.ensemble.anomaly_members)
    return Results(
        versions={name: version(name) for name in ("fedids", "flwr", "torch", "onnxruntime")},
        settings=settings.model_dump(),
        sites=len(checkpoint.cohort),
        classes=model.classes,
        columns=model.space.names,
        left_out=surveyed.left_out,
        notes=notes,
        evaluation=outcome.evaluation,
        fusion_weights=dict(zip(members, (*model.fusion.weights, *model.fusion.anomaly_weights), strict=True)),
        unsure_share=outcome.unsure_share,
        threshold=model.alarm.threshold,
        alarm_budget=model.alarm.budget,
        losses=checkpoint.losses,
        cost=Cost(
            round_trips=checkpoint.trips,
            bytes_to_each_site=checkpoint.bytes_to_a_site,
            bytes_from_each_site=checkpoint.bytes_from_a_site,
            seconds=seconds,
        ),
    )

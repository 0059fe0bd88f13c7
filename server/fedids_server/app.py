"""The Flower ServerApp."""

import time
from collections.abc import Callable, Mapping
from importlib.metadata import version

from fedids.base import Array
from fedids.results import Cost, Results
from fedids_protocol import flower
from fedids_protocol.questions import Question
from fedids_protocol.settings import Settings
from fedids_server.driver import Driver
from fedids_server.stage import drive
from fedids_server.training import Outcome, expected_trips, training

# Hears the stage's name, the round trips so far, and how many there will be.
Progress = Callable[[str, int, int], None]


def server_app(
    nodes: Mapping[str, int], settings: Settings, progress: Progress, deliver: Callable[[Outcome, Results], None]
) -> flower.ServerApp:
    """`nodes` gives each site's Flower node."""
    app = flower.ServerApp()

    @app.main()
    def coordinate(grid: flower.Grid, context: flower.Context) -> None:
        driver, stages, start = Driver(grid, nodes), list[str](), time.monotonic()

        def trip(questions: list[Question]) -> list[list[Array]]:
            progress(stages[-1], driver.trips, expected_trips(settings))
            return driver.trip(questions)

        outcome = drive(training(driver.cohort, settings, stages.append), trip)
        cost = Cost(
            round_trips=driver.trips,
            bytes_to_each_site=driver.bytes_to_a_site,
            bytes_from_each_site=driver.bytes_from_a_site,
            seconds=time.monotonic() - start,
        )
        deliver(outcome, _results(outcome, cost, len(driver.cohort), settings))

    return app


def _results(outcome: Outcome, cost: Cost, sites: int, settings: Settings) -> Results:
    model, surveyed = outcome.model, outcome.surveyed
    notes = surveyed.notes()
    if (rows := outcome.benign_validation_rows) * settings.alarm_budget < 1:
        notes.append(f"Only {rows:,} benign validation rows could set the alarm threshold, so it is an estimate.")
    if not surveyed.plan.has_history:
        notes.append("The LSTM sat out: it needs flows in a sensor's order, or a table with --time and --entity.")
    return Results(
        versions={name: version(name) for name in ("fedids", "flwr", "torch", "onnxruntime")},
        settings=settings.model_dump(),
        sites=sites,
        classes=model.classes,
        columns=model.space.names,
        left_out=surveyed.left_out,
        notes=notes,
        evaluation=outcome.evaluation,
        fusion_weights=dict(zip(model.ensemble.classifiers, model.fusion.weights, strict=True))
        | {"autoencoder": model.fusion.anomaly_weight},
        unsure_share=outcome.unsure_share,
        threshold=model.alarm.threshold,
        alarm_budget=model.alarm.budget,
        losses=outcome.losses,
        cost=cost,
    )

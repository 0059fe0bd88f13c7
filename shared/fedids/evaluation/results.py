"""The contents of metrics.json. docs/simulating.md explains each field."""

from typing import Any, Literal

from pydantic import Field

from fedids.evaluation.metrics import ClassificationMetrics, DetectionMetrics, RankingMetrics
from fedids.storage.versioned_json import Stored, with_new_defaults
from fedids.types import Strict


class Forecast(Strict):
    """Mean squared errors, by how many records ahead, on the scale that the networks see."""

    member: str
    errors: list[float]
    errors_of_repeating: list[float]  # The last known record as the forecast.
    column: str | None = None  # With an example of one host's records, which never leaves its site.
    actual: list[float] = Field(default_factory=list)
    forecasts: list[list[float]] = Field(default_factory=list)


class Evaluation(Strict):
    rows: Literal["test", "validation"]
    fused: ClassificationMetrics
    alerts: DetectionMetrics  # At the threshold, where `fused.detection` is by the likeliest class.
    alerts_by_class: dict[str, int]
    members: dict[str, ClassificationMetrics]
    anomaly_members: dict[str, RankingMetrics]
    # Log-odds, and the benign rows and the attacks up to 0.1 below it.
    score_counts: list[tuple[float, int, int]] = Field(default_factory=list)
    # How far the probabilities move when a column is set to its usual value.
    importance: dict[str, float] = Field(default_factory=dict)
    forecast: Forecast | None = None


class Cost(Strict):
    round_trips: int
    bytes_to_each_site: int
    bytes_from_each_site: int
    seconds: float


class SimulatedSite(Strict):
    name: str
    source: str
    training_rows: dict[str, int]  # By class, validation rows included.
    unlabelled_rows: int = 0
    federated: Evaluation  # The federation's model on this site's own rows.
    alone: ClassificationMetrics | None  # XGBoost trained on this site's rows, on all sites' test rows.
    alone_on_own_rows: ClassificationMetrics | None = None  # The same model, on the rows of `federated`.


class Simulation(Strict):
    """What only a simulation can know."""

    synthetic: bool
    partition: str
    sites: list[SimulatedSite]
    pooled: ClassificationMetrics | None


class Results(Stored):
    migrations = (with_new_defaults,)  # 2: a simulated site has `alone_on_own_rows`.

    versions: dict[str, str]
    settings: dict[str, Any]
    sites: int
    classes: list[str]
    columns: list[str]
    left_out: dict[str, str]
    notes: list[str]
    evaluation: Evaluation
    fusion_weights: dict[str, float]
    unsure_share: float | None
    threshold: float
    alarm_budget: float
    losses: dict[str, list[float]]
    cost: Cost
    simulation: Simulation | None = None
    command: str | None = None  # Of a simulation.

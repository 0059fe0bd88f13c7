"""The contents of metrics.json. docs/output.md explains each field."""

from typing import Any, Literal

from fedids.base import Strict
from fedids.metrics import Detection, Figures, Ranking


class Evaluation(Strict):
    rows: Literal["test", "validation"]
    fused: Figures
    alerts: Detection  # At the threshold, where `fused.detection` is by the likeliest class.
    alerts_by_class: dict[str, int]
    members: dict[str, Figures]
    anomaly_members: dict[str, Ranking]


class Cost(Strict):
    round_trips: int
    bytes_to_each_site: int
    bytes_from_each_site: int
    seconds: float


class SimulatedSite(Strict):
    name: str
    source: str
    training_rows: dict[str, int]  # By class, validation rows included.
    federated: Evaluation  # The federation's model on this site's own rows.
    alone: Figures | None  # XGBoost trained on this site's rows, on all sites' test rows.


class Simulation(Strict):
    """What only a simulation can know."""

    synthetic: bool
    partition: str
    sites: list[SimulatedSite]
    pooled: Figures | None


class Results(Strict):
    format_version: Literal[1] = 1
    versions: dict[str, str]
    settings: dict[str, Any]
    sites: int
    classes: list[str]
    columns: list[str]
    left_out: dict[str, str]
    notes: list[str]
    evaluation: Evaluation
    fusion_weights: dict[str, float]
    unsure_share: float
    threshold: float
    alarm_budget: float
    losses: dict[str, list[float]]
    cost: Cost
    simulation: Simulation | None = None

"""Evaluation: a finished model's metrics, from the sites' summed counts."""

from typing import NamedTuple

from fedids.evaluation.results import Evaluation
from fedids.model import Model
from fedids_protocol.queries.begin import Split
from fedids_protocol.queries.evaluation import Evaluate
from fedids_server.engine.stage import Stage, ask


class Evaluated(NamedTuple):
    """The outcome of the stage.

    Attributes:
        query: What was asked. A site that is offered the model answers it again for its own report.
        figures: The federation's metrics.
    """

    query: Evaluate
    figures: Evaluation


def evaluate(
    model: Model, *, has_test_rows: bool, with_importance: bool, forecaster: str | None = None
) -> Stage[Evaluated]:
    """Evaluate on the test rows, or else on the validation rows. The sites must hold the model's members.

    Args:
        model: The model, with its final fusion and thresholds.
        has_test_rows: Whether any site has them, as in a simulation.
        with_importance: Whether to measure each column's importance too.
        forecaster: The member whose forecasts to evaluate, if there is one.
    """
    query = Evaluate(
        fusion=model.fusion,
        alert_thresholds=model.alert_thresholds,
        split=Split.TEST if has_test_rows else Split.VALIDATION,
        classes=len(model.classes),
        importance_columns=len(model.feature_schema.columns) if with_importance else 0,
        forecaster=forecaster,
    )
    counts = yield from ask(query)
    return Evaluated(query, query.figures(counts, model))

"""A site in a training: its state, and the handlers of all stages."""

from fedids.errors import error_context
from fedids_client.engine.site_state import SiteState
from fedids_client.handlers import (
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
from fedids_protocol.queries.evaluation import EvaluationCounts
from fedids_protocol.query import Answer, Query

HANDLERS = (
    schema.HANDLERS
    | begin.HANDLERS
    | neural.HANDLERS
    | gbdt.HANDLERS
    | adaboost.HANDLERS
    | isolation_forest.HANDLERS
    | fusion.HANDLERS
    | thresholds.HANDLERS
    | evaluation.HANDLERS
    | incremental.HANDLERS
)


class Site(SiteState):
    """Answers queries in the clear. `fedids_client.app` masks the answers before they leave."""

    def answer(self, query: Query[Answer]) -> Answer:
        """The site's own part of the query's total.

        Raises:
            OutOfStepError: The site has missed a query that this one builds on.
            ProtocolError: The query is malformed, or asks for what the site does not offer.
            InputError: The site's data does not fit the query. The message may quote that data.
        """
        with error_context(self.records.source):
            return HANDLERS.answer(self, query)

    @property
    def own_evaluation(self) -> EvaluationCounts:
        """The site's answer to the last `Evaluate`, of which the coordinator saw only the total."""
        return self.require(EvaluationCounts)

"""The survey of some rows in the clear, without a federation."""

from collections.abc import Sequence

import numpy as np

from fedids.errors import error_context
from fedids.records import Records
from fedids.types import Array
from fedids_client.engine.site_state import SiteState
from fedids_client.handlers import schema
from fedids_server.engine.stage import Queries, Totals, drive
from fedids_server.stages.schema.discovery import DiscoveredSchema, discover_schema


def discover_alone(records: Records) -> DiscoveredSchema:
    return discover_together([(records, np.zeros(len(records), bool))])


def discover_together(sites: Sequence[tuple[Records, Array]]) -> DiscoveredSchema:
    """Each site's records, and which of them are for testing."""
    states = [SiteState("", records, is_test) for records, is_test in sites]

    def answers(queries: Queries) -> Totals:
        return [query.add_up([schema.HANDLERS.answer(state, query) for state in states]) for query in queries]

    with error_context(sites[0][0].source):
        return drive(discover_schema(), answers)

"""The survey of some rows in the clear, without a federation."""

from collections.abc import Sequence

import numpy as np

from fedids.errors import error_context
from fedids.records import Records
from fedids.types import Array
from fedids_client.handlers.schema.discovery import SchemaHandler
from fedids_protocol.queries import SchemaQuery
from fedids_protocol.query import Query
from fedids_server.engine.stage import drive
from fedids_server.stages.schema.discovery import DiscoveredSchema, discover_schema


def discover_alone(records: Records) -> DiscoveredSchema:
    return discover_together([(records, np.zeros(len(records), bool))])


def discover_together(sites: Sequence[tuple[Records, Array]]) -> DiscoveredSchema:
    """Each site's records, and which of them are for testing."""
    surveys = [SchemaHandler(*site) for site in sites]

    def totals(query: SchemaQuery) -> list[Array]:
        return [sum(parts[1:], parts[0]) for parts in zip(*(each.answer(query) for each in surveys), strict=True)]

    def answers(queries: list[Query]) -> list[list[Array]]:
        return [totals(query) for query in queries if isinstance(query, SchemaQuery)]

    with error_context(sites[0][0].source):
        return drive(discover_schema(), answers)

"""Run schema discovery in the clear, without a federation, to learn which columns and classes a training would use."""

from collections.abc import Sequence

import numpy as np

from fedids.errors import error_context
from fedids.records import Records
from fedids.types import BoolArray
from fedids_client.engine.site_state import SiteState
from fedids_client.handlers import schema
from fedids_server.engine.stage import Queries, Totals, drive
from fedids_server.stages.schema.discovery import DiscoveredSchema, discover_schema


def discover_alone(records: Records) -> DiscoveredSchema:
    """Discover the schema of a single site that has no test rows."""
    return discover_together([records], [np.zeros(len(records), bool)])


def discover_together(site_records: Sequence[Records], test_masks: Sequence[BoolArray]) -> DiscoveredSchema:
    """Discover the schema of several sites, with the coordinator's own stage and the sites' own handlers.

    Args:
        site_records: Each site's.
        test_masks: For each site, whether each of its rows is a test row, shape (rows,).
    """
    sites = [SiteState("", records, is_test) for records, is_test in zip(site_records, test_masks, strict=True)]

    def run_round(queries: Queries) -> Totals:
        totals = []
        for query in queries:
            answers = [schema.HANDLERS.answer(site, query) for site in sites]
            totals.append(query.add_up(answers))
        return totals

    with error_context(site_records[0].source):
        return drive(discover_schema(), run_round)

"""A site's part in the isolation forest."""

import numpy as np

from fedids_client.engine.routing import Handlers
from fedids_client.engine.site_state import SiteState
from fedids_protocol.queries.isolation_forest import CountLeaves, LeafCounts

HANDLERS = Handlers()


@HANDLERS.register(CountLeaves)
def count_leaves(site: SiteState, query: CountLeaves) -> LeafCounts:
    """Send each benign row down every tree."""
    bin_ids = site.require_rows().benign().rows.bin_ids
    structures = query.checked_structures(columns=bin_ids.shape[1])
    return LeafCounts(np.bincount(structures.leaves(bin_ids).ravel(), minlength=structures.leaf_count))

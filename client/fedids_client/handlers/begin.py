"""A site's part in the beginning of a training."""

from fedids_client.data.splits import SiteRows
from fedids_client.engine.routing import Handlers
from fedids_client.engine.site_state import SiteState
from fedids_protocol.queries.begin import Begin, SplitCounts

HANDLERS = Handlers()


@HANDLERS.register(Begin)
def begin(site: SiteState, query: Begin) -> SplitCounts:
    """Bin and split the records. Whatever was kept belongs to schema discovery or to an abandoned attempt."""
    site.release_all()
    site.rows = SiteRows(site.name, site.records, site.is_test, query)
    return SplitCounts(site.rows.counts() if query.with_counts else None)

"""A site's part in an incremental update. It also answers the queries of `gbdt`."""

from fedids_client.engine.routing import Handlers
from fedids_client.engine.site_state import SiteState
from fedids_client.handlers.gbdt import new_gbdt
from fedids_client.handlers.gbdt.leaves import LocalGbdt
from fedids_protocol.queries.incremental import LeafOccupancy, ResumeGbdt, WeighLeaves
from fedids_protocol.query import NoAnswer

HANDLERS = Handlers()


@HANDLERS.register(ResumeGbdt)
def resume_gbdt(site: SiteState, query: ResumeGbdt) -> NoAnswer:
    """Find the site's rows' leaves in the earlier model's trees."""
    gbdt = new_gbdt(site, query.gbdt_member)
    gbdt.append_trees(query)
    site.keep(gbdt, query.gbdt_member)
    return NoAnswer()


@HANDLERS.register(WeighLeaves)
def weigh_leaves(site: SiteState, query: WeighLeaves) -> LeafOccupancy:
    """Sum the real training rows' weights by leaf and class."""
    return LeafOccupancy(site.require(LocalGbdt, query.gbdt_member).weight_by_leaf())

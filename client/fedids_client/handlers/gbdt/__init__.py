"""A site's part in gradient-boosted trees: it proposes tree structures, and sums gradients for everybody's leaves."""

from fedids.model.ensemble import ENCODER_HEAD, embedding_bins
from fedids.model.trees.forest import Forest
from fedids_client.data.duplicates import merge_equal_rows
from fedids_client.engine.routing import Handlers
from fedids_client.engine.site_state import SiteState
from fedids_client.handlers.gbdt.leaves import LocalGbdt
from fedids_client.handlers.gbdt.proposals import propose_structures
from fedids_client.handlers.neural.embeddings import Embeddings
from fedids_protocol.errors import ProtocolError
from fedids_protocol.queries.gbdt import (
    AddTrees,
    FitLeaves,
    LeafGradient,
    LeafHessian,
    ProposeTrees,
    RowsSetAside,
    SetAside,
    StartGbdt,
    serialise_structures,
)
from fedids_protocol.query import EncodedItems, NoAnswer

HANDLERS = Handlers()


def new_gbdt(site: SiteState, member: str) -> LocalGbdt:
    """A GBDT without trees, on the binned features or, for the encoder head, on the networks' binned embeddings."""
    rows = site.require_rows()
    class_count = len(rows.global_schema.classes)
    if member == ENCODER_HEAD:
        embeddings = site.require(Embeddings)
        training, validation = (
            merge_equal_rows(embedding_bins(outputs), examples.classes, examples.sample_weight)
            for outputs, examples in ((embeddings.training, rows.training), (embeddings.validation, rows.validation))
        )
        return LocalGbdt(class_count, training, validation)
    if member not in rows.settings.members:
        raise ProtocolError(f"the recipe has no member called {member[:60]!r}")
    return LocalGbdt(class_count, rows.training.merged(), rows.validation.merged(), rows.synthetic.merged())


@HANDLERS.register(StartGbdt)
def start_gbdt(site: SiteState, query: StartGbdt) -> NoAnswer:
    """Prepare the member's rows."""
    site.keep(new_gbdt(site, query.gbdt_member), query.gbdt_member)
    return NoAnswer()


@HANDLERS.register(ProposeTrees)
def propose_trees(site: SiteState, query: ProposeTrees) -> EncodedItems:
    """Take in the global leaf weights, and grow this site's part of the next generation."""
    gbdt = site.require(LocalGbdt, query.gbdt_member)
    gbdt.leaf_weights = query.leaf_weights
    structures = propose_structures(gbdt, site.require_rows(), query)
    return EncodedItems(query.iblt.encode(serialise_structures(structures)))


@HANDLERS.register(AddTrees)
def add_trees(site: SiteState, query: AddTrees) -> LeafHessian:
    """Prune and extend the forest as the coordinator has."""
    gbdt = site.require(LocalGbdt, query.gbdt_member)
    if query.kept is not None:
        gbdt.keep_leaves(query.kept)
    if query.leaf_weights is not None:
        gbdt.leaf_weights = query.leaf_weights
    gbdt.append_trees(query)
    return gbdt.derivatives()


@HANDLERS.register(FitLeaves)
def fit_leaves(site: SiteState, query: FitLeaves) -> LeafGradient:
    """Evaluate one step of the coordinator's optimiser."""
    gbdt = site.require(LocalGbdt, query.gbdt_member)
    if query.free is not None:
        gbdt.set_free(query.free)
    return gbdt.gradient_at(query.weights)


@HANDLERS.register(SetAside)
def set_aside(site: SiteState, query: SetAside) -> RowsSetAside:
    """Sift the unlabelled rows with the forest."""
    rows = site.require_rows()
    forest = Forest.from_json(query.forest)
    if forest.columns != len(rows.global_schema.feature_schema.columns):
        raise ProtocolError("a forest does not fit the columns")
    return RowsSetAside(rows.set_aside(forest))

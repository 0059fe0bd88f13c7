"""One step of DAPA-IWGB (Lakshminarayanappa and Ravikumar, 2026) on the model's `plain_head`.

1. Count the sites' rows in the leaves, and compare with the stored counts to find rows that are now absent.
2. Unless some are, scale each tree by its merit and prune the weakest (see `pruning`).
3. Have the sites propose a few new trees, as far as there is room.
4. Refit all leaves by the objective in `stages.gbdt`, centred on their weights so far.
5. Count the rows in the new leaves, for the next step.

Absent rows are those of a site that is away, or of an attack that has aged out of a site's logs. They are in no
gradient, so the refit would unlearn them. Instead, each leaf's penalty is raised by 8 times their sample weight in it.
"""

from dataclasses import dataclass, replace

import numpy as np

from fedids.model.ensemble import PLAIN_HEAD
from fedids.model.trees.forest import Forest
from fedids.model.trees.structure import TreeStructures
from fedids.types import FloatArray
from fedids_protocol.queries.gbdt import AddTrees
from fedids_protocol.queries.incremental import WeighLeaves
from fedids_protocol.settings import Settings
from fedids_server.engine.context import TrainingContext
from fedids_server.engine.stage import Stage, ask
from fedids_server.stages import gbdt
from fedids_server.stages.incremental.pruning import NEW_TREE_DEPTH, WeightedForest, reweigh_and_prune
from fedids_server.stages.incremental.state import IncrementalState, compress_rows

_ROUNDS_BESIDES_REFIT = 4  # Count, propose, add, and count again.
_FIRST_GENERATION = 1000  # Above any of a full training, so that the sites make other random choices.
_NEW_CLASS_LOGIT = -4.0
_MIN_FRACTION_PRESENT = 0.5  # An attack class with fewer of its stored rows counts as absent.
_PROX_STRENGTH = 8.0
_HESSIAN_PER_GRADIENT = 0.003


@dataclass(frozen=True)
class Adapted:
    """The result of one step.

    Attributes:
        forest: The new GBDT.
        incremental_state: What the next step goes on from.
        loss: The training loss.
        has_absent_rows: Whether the GBDT keeps what it learned from rows that no site now has.
    """

    forest: Forest
    incremental_state: IncrementalState
    loss: float
    has_absent_rows: bool


def step_rounds(settings: Settings) -> int:
    """How many rounds `adapt` takes."""
    return _ROUNDS_BESIDES_REFIT + settings.adaptation.steps


def initial_state(grown: gbdt.FittedForest, context: TrainingContext) -> Stage[IncrementalState]:
    """The state of a GBDT that has just been grown, and whose structures the sites still hold. It takes one round."""
    structures = grown.forest.structures
    rows_in_leaves = yield from _count_rows_in_leaves(structures, context)
    return IncrementalState(
        global_schema=context.global_schema,
        settings=context.settings,
        labelled_sites=context.labelled_sites,
        penalty_rows=grown.penalty * context.global_schema.labelled_rows,
        first_leaves=structures.leaf_count,
        tree_weights=np.ones((len(structures), context.settings.adaptation.window)).tolist(),
        leaf_rows=compress_rows(rows_in_leaves),
    )


def adapt(forest: Forest, state: IncrementalState, context: TrainingContext) -> Stage[Adapted]:
    """Take one step.

    Args:
        forest: The GBDT, whose structures the sites must hold.
        state: What the last step or `initial_state` gave for it.
        context: Its schema may have more classes than the forest, after those that the forest has.
    """
    settings = context.settings.adaptation
    spec = _spec_of_a_step(forest, context.settings)
    max_leaves = settings.most_growth * state.first_leaves
    old_classes = forest.leaf_weights.shape[1]
    added_classes = len(context.global_schema.classes) - old_classes

    present_rows = yield from _count_rows_in_leaves(forest.structures, context)
    absent_rows = _absent_rows(state, present_rows, context.labelled_sites)

    all_kept = np.ones(len(forest.structures), bool)
    old = WeightedForest(_with_more_classes(forest, added_classes), np.array(state.tree_weights), all_kept)
    if not absent_rows.any():  # Otherwise a tree that only the absent rows need would look useless.
        old = reweigh_and_prune(old, present_rows * _row_weights(context), settings, max_leaves)

    proposed = yield from gbdt.collect_proposals(
        spec,
        generation=_FIRST_GENERATION + state.steps,
        leaf_weights=old.forest.leaf_weights * old.is_leaf_kept[:, None],
        sites=context.labelled_sites,
        first_new_class=old_classes if added_classes else None,
    )
    new = _first_trees_within(proposed, max_leaves - old.is_leaf_kept.sum())
    absent_rows = _absent_rows_in_new_forest(absent_rows, old, new)

    penalty = state.penalty_rows / context.global_schema.labelled_rows
    prox_by_leaf = _PROX_STRENGTH * absent_rows @ _row_weights(context)[:, None]
    adapted, loss = yield from _extend_and_refit(spec, old, new, penalty, prox_by_leaf)

    present_rows = yield from _count_rows_in_leaves(adapted.structures, context)
    merits_of_new_trees = np.tile(old.recent_merits.mean(axis=0), (len(new), 1))
    next_state = state.replace(
        global_schema=context.global_schema,
        labelled_sites=sorted({*context.labelled_sites, *state.labelled_sites}),
        steps=state.steps + 1,
        tree_weights=np.vstack([old.recent_merits[old.is_tree_kept], merits_of_new_trees]).tolist(),
        leaf_rows=compress_rows(absent_rows + present_rows),
    )
    return Adapted(adapted, next_state, loss, has_absent_rows=bool(absent_rows.any()))


def _spec_of_a_step(forest: Forest, settings: Settings) -> gbdt.GbdtSpec:
    """A step is one small generation."""
    generation = settings.heads.replace(
        trees=settings.adaptation.trees,
        depth=min(NEW_TREE_DEPTH, settings.heads.depth),
        steps=settings.adaptation.steps,
    )
    return gbdt.GbdtSpec(PLAIN_HEAD, generation, forest.columns)


def _row_weights(context: TrainingContext) -> FloatArray:
    return context.global_schema.row_weights(context.settings.weight_power)


def _count_rows_in_leaves(structures: TreeStructures, context: TrainingContext) -> Stage[FloatArray]:
    """(leaves, classes). It is asked by weight, because a site's sampled rows each stand for several."""
    shape = (structures.leaf_count, len(context.global_schema.classes))
    total = yield from ask(WeighLeaves(gbdt_member=PLAIN_HEAD, shape=shape))
    return np.asarray(np.maximum(total.sample_weight, 0) / _row_weights(context))


def _with_more_classes(forest: Forest, added_classes: int) -> Forest:
    """Together, the trees start out confident that no row is of a new class."""
    leaf_weight = _NEW_CLASS_LOGIT / len(forest.structures)
    padded = np.pad(forest.leaf_weights, ((0, 0), (0, added_classes)), constant_values=leaf_weight)
    return replace(forest, leaf_weights=padded)


def _absent_rows(state: IncrementalState, present_rows: FloatArray, labelled_sites: list[str]) -> FloatArray:
    """(leaves, classes): the shortfall against the stored counts, where it is more than traffic's usual change."""
    stored_rows = state.rows_in_leaves()
    added_classes = present_rows.shape[1] - stored_rows.shape[1]
    stored_rows = np.pad(stored_rows, ((0, 0), (0, added_classes)))
    shortfall = np.asarray(np.maximum(stored_rows - present_rows, 0))
    a_site_is_away = not set(state.labelled_sites) <= set(labelled_sites)
    if a_site_is_away:
        return shortfall
    is_class_absent = present_rows.sum(axis=0) < _MIN_FRACTION_PRESENT * stored_rows.sum(axis=0)
    is_class_absent[0] = False  # Benign traffic that has ceased may be forgotten.
    return np.asarray(shortfall * is_class_absent)


def _first_trees_within(structures: TreeStructures, max_leaves: float) -> TreeStructures:
    leaf_counts = np.bincount(structures.tree_of_leaf(), minlength=len(structures))
    return structures.take(np.flatnonzero(np.cumsum(leaf_counts) <= max_leaves))


def _absent_rows_in_new_forest(absent_rows: FloatArray, old: WeightedForest, new: TreeStructures) -> FloatArray:
    """Nobody knows where in a new tree the absent rows would fall, so each of its leaves gets an equal part."""
    rows_by_class = absent_rows.sum(axis=0) / len(old.forest.structures)
    tree_of_leaf = new.tree_of_leaf()
    in_new_leaves = np.outer(1 / np.bincount(tree_of_leaf)[tree_of_leaf], rows_by_class)
    return np.vstack([absent_rows[old.is_leaf_kept], in_new_leaves])


def _extend_and_refit(
    spec: gbdt.GbdtSpec, old: WeightedForest, new: TreeStructures, penalty: float, prox_by_leaf: FloatArray
) -> Stage[tuple[Forest, float]]:
    """Replace the pruned trees by the new ones, here and at the sites, and return the refitted forest and its loss."""
    depth = max(old.forest.structures.depth, new.depth)
    kept = old.forest.structures.take(np.flatnonzero(old.is_tree_kept))
    structures = kept.with_depth(depth) + new.with_depth(depth)
    kept_weights = old.forest.leaf_weights[old.is_leaf_kept]
    start = np.pad(kept_weights, ((0, new.leaf_count), (0, 0)))

    at_start = yield from ask(
        AddTrees(
            gbdt_member=spec.member,
            column=new.column,
            threshold=new.threshold,
            shape=start.shape,
            kept=None if old.is_tree_kept.all() else np.packbits(old.is_leaf_kept),
            leaf_weights=kept_weights,
        )
    )
    # Where the GBDT is confident and wrong, as about a new class, the Hessian is almost 0 now and grows on the way.
    hess_diag = at_start.hess_diag + _HESSIAN_PER_GRADIENT * np.abs(at_start.gradient)
    refit = yield from gbdt.refit_leaves(
        spec,
        start,
        replace(at_start, hess_diag=hess_diag),
        penalty,
        trees=len(structures),
        prox_strength=np.broadcast_to(prox_by_leaf, start.shape),
    )
    return Forest(structures, refit.leaf_weights, spec.columns), refit.loss

"""One step of DAPA-IWGB (Lakshminarayanappa and Ravikumar, 2026): weigh and prune the trees, grow some, refit."""

from dataclasses import dataclass

import numpy as np

from fedids.model.trees.forest import Forest
from fedids.model.trees.structure import TreeStructures
from fedids.types import Array
from fedids_protocol.errors import ProtocolError
from fedids_protocol.queries.gbdt import AddTrees, WeighLeaves
from fedids_protocol.queries.schema import GlobalSchema
from fedids_protocol.settings import AdaptationSettings, Settings
from fedids_server.engine.stage import Stage, ask
from fedids_server.stages import gbdt
from fedids_server.stages.incremental.state import IncrementalState

_PROX_STRENGTH = 8.0  # Of a leaf, for each unit of weight of its rows that are away.
_MAX_PRUNED = 0.1  # Of the trees, in one step.
_NEW_TREE_DEPTH = 6
_LATER_HESSIAN = 0.003
_UNSEEN_LOGIT = -4.0


@dataclass(frozen=True)
class Adapted:
    forest: Forest
    incremental_state: IncrementalState
    loss: float
    has_rows_away: bool


def rounds(settings: Settings) -> int:
    return settings.adaptation.steps + 4


def remember(
    gbdt_member: str,
    grown: gbdt.FittedForest,
    global_schema: GlobalSchema,
    labelled_sites: list[str],
    settings: Settings,
) -> Stage[IncrementalState]:
    forest = grown.forest
    return IncrementalState(
        global_schema=global_schema,
        settings=settings,
        labelled_sites=labelled_sites,
        penalty_rows=grown.penalty * sum(global_schema.class_rows),
        first_leaves=len(forest.leaf_weights),
        tree_weights=[[1.0] * settings.adaptation.window] * len(forest.structures),
        leaf_rows=IncrementalState.packed(
            (yield from _leaf_rows(gbdt_member, forest.leaf_weights.shape, global_schema, settings))
        ),
    )


def adapt(
    gbdt_member: str,
    forest: Forest,
    incremental_state: IncrementalState,
    global_schema: GlobalSchema,
    labelled_sites: list[str],
    settings: Settings,
) -> Stage[Adapted]:
    """The sites' heads must already hold the forest's shapes. `plan` may have more classes than the forest."""
    rules, added = settings.adaptation, ((0, 0), (0, len(global_schema.classes) - forest.leaf_weights.shape[1]))
    structures, tree_of = forest.structures, forest.structures.tree_of_leaf()
    # Together, the trees start out sure that no row is of a new class.
    values = np.pad(forest.leaf_weights, added, constant_values=_UNSEEN_LOGIT / len(structures))
    present = yield from _leaf_rows(gbdt_member, values.shape, global_schema, settings)
    remembered, sample_weight = (
        np.pad(incremental_state.rows_in_leaves(), added),
        global_schema.row_weights(settings.weight_power),
    )
    away = _rows_away(
        remembered, present, sites_are_away=not set(incremental_state.labelled_sites) <= set(labelled_sites)
    )

    windows, is_kept = np.array(incremental_state.tree_weights), np.ones(len(structures), bool)
    room = rules.most_growth * incremental_state.first_leaves
    if not away.any():  # A tree that only the rows of an absent site need would look useless.
        earlier = _smoothed(windows)
        windows = np.column_stack([windows, tree_merits(values, tree_of, present * sample_weight, rules.penalty)])[
            :, 1:
        ]
        values = values * (_smoothed(windows) / earlier)[tree_of, None].astype(np.float32)
        is_kept = _kept(_smoothed(windows), np.bincount(tree_of), rules, room)

    new_from = forest.leaf_weights.shape[1] if added[1][1] else None
    growth = settings.heads.model_copy(
        update={"trees": rules.trees, "depth": min(_NEW_TREE_DEPTH, settings.heads.depth)}
    )
    new = yield from gbdt.proposals(
        gbdt_member,
        incremental_state.steps + 1000,
        values * is_kept[tree_of, None],
        labelled_sites,
        growth,
        False,
        new_from,
    )
    if not new.is_valid(forest.columns):
        raise ProtocolError("a site proposed a malformed tree")
    leaves = is_kept[tree_of]
    new = new.take(
        np.flatnonzero(np.cumsum(np.bincount(new.tree_of_leaf(), minlength=len(new))) <= room - leaves.sum())
    )
    depth = max(structures.depth, new.depth)
    structures = structures.take(np.flatnonzero(is_kept)).with_depth(depth) + new.with_depth(depth)
    size = (structures.leaf_count, values.shape[1])
    opening = yield from ask(
        AddTrees(
            gbdt_member=gbdt_member,
            column=new.column,
            threshold=new.threshold,
            size=size,
            kept=None if is_kept.all() else np.packbits(leaves),
            values=values[leaves],
        )
    )
    # Where the head is sure and wrong, as of a new class, the loss is flat now but bends further on.
    opening[2] = opening[2] + _LATER_HESSIAN * np.abs(opening[1])
    away = np.vstack([away[leaves], _spread(away.sum(axis=0) / len(is_kept), new)])
    prox_strength = np.broadcast_to(_PROX_STRENGTH * away @ sample_weight[:, None], size)
    penalty, grown = (
        incremental_state.penalty_rows / sum(global_schema.class_rows),
        np.pad(values[leaves], ((0, new.leaf_count), (0, 0))),
    )
    values, (loss, _) = yield from gbdt.refit(
        gbdt_member, grown, opening, penalty, len(structures), rules.steps, prox_strength
    )
    changes = {
        "global_schema": global_schema,
        "labelled_sites": sorted({*labelled_sites, *incremental_state.labelled_sites}),
        "steps": incremental_state.steps + 1,
        "tree_weights": [*windows[is_kept].tolist(), *[windows.mean(axis=0).tolist()] * len(new)],
        "leaf_rows": IncrementalState.packed(
            away + (yield from _leaf_rows(gbdt_member, size, global_schema, settings))
        ),
    }
    return Adapted(
        Forest(structures, values, forest.columns),
        incremental_state.model_copy(update=changes),
        float(loss),
        bool(away.any()),
    )


def tree_merits(values: Array, tree_of: Array, weights: Array, penalty: float) -> Array:
    """Each tree's accuracy on attack or not, less a penalty for the attacks that it gets wrong, with a mean of 1.

    A tree is right about a row where its leaf favours the row's class over benign, or benign over the mean class.
    """
    lead = np.column_stack([values[:, 0] - values.mean(axis=1), values[:, 1:] - values[:, :1]])
    right, missed = (weights * (lead >= 0)).sum(axis=1), (weights * (lead < 0))[:, 1:].sum(axis=1)
    trees = tree_of[-1] + 1
    accuracy = np.bincount(tree_of, right) / max(weights.sum() / trees, 1e-12)
    merits = (0.5 + accuracy) * penalty ** (np.bincount(tree_of, missed) / max(weights[:, 1:].sum() / trees, 1e-12))
    return np.asarray(merits / merits.mean())


def _smoothed(windows: Array) -> Array:
    return np.asarray(windows.mean(axis=1) / windows.mean())


def _kept(weights: Array, leaves: Array, rules: AdaptationSettings, room: float) -> Array:
    """Trees below the threshold go, and then the lightest, until there is room for new ones."""
    order = np.argsort(weights, kind="stable")
    order = order[leaves[order] > 1][: int(_MAX_PRUNED * len(weights))]  # A lone leaf holds the base rates.
    needed = leaves.sum() + rules.trees * 2 ** (_NEW_TREE_DEPTH - 1) - room
    freed_before = np.cumsum(leaves[order]) - leaves[order]
    return ~np.isin(np.arange(len(weights)), order[(weights[order] < rules.prune_below) | (freed_before < needed)])


def _rows_away(remembered: Array, present: Array, *, sites_are_away: bool) -> Array:
    """Rows that earlier steps saw and this one does not: an absent site's, or an attack that left a site's window."""
    has_gone = present.sum(axis=0) < 0.5 * remembered.sum(axis=0)
    has_gone[0] = False
    return np.asarray(np.maximum(remembered - present, 0) * (has_gone | sites_are_away))


def _spread(class_rows: Array, structures: TreeStructures) -> Array:
    """Nobody knows where in a new tree the absent rows would fall, so each leaf gets an equal part."""
    tree_of = structures.tree_of_leaf()
    return np.outer(1 / np.bincount(tree_of)[tree_of], class_rows)


def _leaf_rows(
    gbdt_member: str, size: tuple[int, ...], global_schema: GlobalSchema, settings: Settings
) -> Stage[Array]:
    (weights,) = yield from ask(WeighLeaves(gbdt_member=gbdt_member, size=(size[0], size[1])))
    return np.asarray(np.maximum(weights, 0) / global_schema.row_weights(settings.weight_power))

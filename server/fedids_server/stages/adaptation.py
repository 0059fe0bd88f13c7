"""One step of DAPA-IWGB (Lakshminarayanappa and Ravikumar, 2026): weigh and prune the trees, grow some, refit."""

from dataclasses import dataclass

import numpy as np

from fedids.base import Array
from fedids.forest import Forest
from fedids.shapes import Shapes
from fedids_protocol.errors import ProtocolError
from fedids_protocol.questions.learning import Plan
from fedids_protocol.questions.trees import AddTrees, WeighLeaves
from fedids_protocol.settings import AdaptationSettings, Settings
from fedids_server.memory import Memory
from fedids_server.stage import Stage, ask
from fedids_server.stages import heads

_STIFFNESS = 8.0  # Of a leaf, for each unit of weight of its rows that are away.
_MOST_PRUNED = 0.1  # Of the trees, in one step.
_NEW_TREE_DEPTH = 6
_LATER_BEND = 0.003
_UNSEEN_LOGIT = -4.0


@dataclass(frozen=True)
class Adapted:
    forest: Forest
    memory: Memory
    loss: float
    has_rows_away: bool


def trips(settings: Settings) -> int:
    return settings.adaptation.steps + 4


def remember(head: str, grown: heads.Grown, plan: Plan, teachers: list[str], settings: Settings) -> Stage[Memory]:
    forest = grown.forest
    return Memory(
        plan=plan,
        settings=settings,
        teachers=teachers,
        penalty_rows=grown.penalty * sum(plan.class_rows),
        first_leaves=len(forest.values),
        tree_weights=[[1.0] * settings.adaptation.window] * len(forest.shapes),
        leaf_rows=Memory.packed((yield from _leaf_rows(head, forest.values.shape, plan, settings))),
    )


def adapt(
    head: str, forest: Forest, memory: Memory, plan: Plan, teachers: list[str], settings: Settings
) -> Stage[Adapted]:
    """The sites' heads must already hold the forest's shapes. `plan` may have more classes than the forest."""
    rules, added = settings.adaptation, ((0, 0), (0, len(plan.classes) - forest.values.shape[1]))
    shapes, tree_of = forest.shapes, forest.shapes.tree_of_leaf()
    # Together, the trees start out sure that no row is of a new class.
    values = np.pad(forest.values, added, constant_values=_UNSEEN_LOGIT / len(shapes))
    present = yield from _leaf_rows(head, values.shape, plan, settings)
    remembered, shares = np.pad(memory.rows_in_leaves(), added), plan.row_shares(settings.weight_power)
    away = _rows_away(remembered, present, sites_are_away=not set(memory.teachers) <= set(teachers))

    windows, is_kept = np.array(memory.tree_weights), np.ones(len(shapes), bool)
    room = rules.most_growth * memory.first_leaves
    if not away.any():  # A tree that only the rows of an absent site need would look useless.
        earlier = _smoothed(windows)
        windows = np.column_stack([windows, tree_merits(values, tree_of, present * shares, rules.penalty)])[:, 1:]
        values = values * (_smoothed(windows) / earlier)[tree_of, None].astype(np.float32)
        is_kept = _kept(_smoothed(windows), np.bincount(tree_of), rules, room)

    new_from = forest.values.shape[1] if added[1][1] else None
    growth = settings.heads.model_copy(
        update={"trees": rules.trees, "depth": min(_NEW_TREE_DEPTH, settings.heads.depth)}
    )
    new = yield from heads.proposals(
        head, memory.steps + 1000, values * is_kept[tree_of, None], teachers, growth, False, new_from
    )
    if not new.is_sound(forest.columns):
        raise ProtocolError("a site proposed a malformed tree")
    leaves = is_kept[tree_of]
    new = new.take(
        np.flatnonzero(np.cumsum(np.bincount(new.tree_of_leaf(), minlength=len(new))) <= room - leaves.sum())
    )
    depth = max(shapes.depth, new.depth)
    shapes = shapes.take(np.flatnonzero(is_kept)).with_depth(depth) + new.with_depth(depth)
    size = (shapes.leaf_count, values.shape[1])
    opening = yield from ask(
        AddTrees(
            head=head,
            column=new.column,
            threshold=new.threshold,
            size=size,
            kept=None if is_kept.all() else np.packbits(leaves),
            values=values[leaves],
        )
    )
    # Where the head is sure and wrong, as of a new class, the loss is flat now but bends further on.
    opening[2] = opening[2] + _LATER_BEND * np.abs(opening[1])
    away = np.vstack([away[leaves], _spread(away.sum(axis=0) / len(is_kept), new)])
    stiffness = np.broadcast_to(_STIFFNESS * away @ shares[:, None], size)
    penalty, grown = memory.penalty_rows / sum(plan.class_rows), np.pad(values[leaves], ((0, new.leaf_count), (0, 0)))
    values, (loss, _) = yield from heads.refit(head, grown, opening, penalty, len(shapes), rules.steps, stiffness)
    changes = {
        "plan": plan,
        "teachers": sorted({*teachers, *memory.teachers}),
        "steps": memory.steps + 1,
        "tree_weights": [*windows[is_kept].tolist(), *[windows.mean(axis=0).tolist()] * len(new)],
        "leaf_rows": Memory.packed(away + (yield from _leaf_rows(head, size, plan, settings))),
    }
    return Adapted(
        Forest(shapes, values, forest.columns), memory.model_copy(update=changes), float(loss), bool(away.any())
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
    order = order[leaves[order] > 1][: int(_MOST_PRUNED * len(weights))]  # A lone leaf holds the base rates.
    needed = leaves.sum() + rules.trees * 2 ** (_NEW_TREE_DEPTH - 1) - room
    freed_before = np.cumsum(leaves[order]) - leaves[order]
    return ~np.isin(np.arange(len(weights)), order[(weights[order] < rules.prune_below) | (freed_before < needed)])


def _rows_away(remembered: Array, present: Array, *, sites_are_away: bool) -> Array:
    """Rows that earlier steps saw and this one does not: an absent site's, or an attack that left a site's window."""
    has_gone = present.sum(axis=0) < 0.5 * remembered.sum(axis=0)
    has_gone[0] = False
    return np.asarray(np.maximum(remembered - present, 0) * (has_gone | sites_are_away))


def _spread(class_rows: Array, shapes: Shapes) -> Array:
    """Nobody knows where in a new tree the absent rows would fall, so each leaf gets an equal part."""
    tree_of = shapes.tree_of_leaf()
    return np.outer(1 / np.bincount(tree_of)[tree_of], class_rows)


def _leaf_rows(head: str, size: tuple[int, ...], plan: Plan, settings: Settings) -> Stage[Array]:
    (weights,) = yield from ask(WeighLeaves(head=head, size=(size[0], size[1])))
    return np.asarray(np.maximum(weights, 0) / plan.row_shares(settings.weight_power))

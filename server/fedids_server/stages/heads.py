"""Stage 3: the sites propose tree shapes, and all leaves are fitted together by sums."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from fedids.base import Array
from fedids.forest import Forest
from fedids.shapes import LEAF, Shapes
from fedids.space import FeatureSpace
from fedids_protocol.bag import Bag
from fedids_protocol.errors import ProtocolError
from fedids_protocol.questions.learning import Plan
from fedids_protocol.questions.trees import AddTrees, FitLeaves, ProposeTrees, shape_bytes, unpack_shapes
from fedids_protocol.settings import HeadSettings
from fedids_server.minimise import minimise
from fedids_server.stage import Stage, ask, gather

_PENALTY_FACTOR = 2.0
_BUSY_LEAF_PENALTY = 10.0
_MIDDLING_VALUE = 0.08
_FIRST_STEP = 0.3  # The share of its own Newton step that a new leaf can be expected to take.
_MOST_FREE_VALUES = 50_000
_LEAST_BEARING = 0.02  # As a share of the penalty.


@dataclass(frozen=True)
class Grown:
    forest: Forest
    losses: list[float]  # By generation.
    penalty: float = 0.0  # The last that was used.


def grow_head(
    head: str,
    inputs: FeatureSpace | int,
    plan: Plan,
    cohort: list[str],
    settings: HeadSettings,
    *,
    is_leafwise: bool = False,
) -> Stage[Grown]:
    """`inputs` is the feature space, or else how many of the encoders' outputs there are."""
    columns = inputs if isinstance(inputs, int) else len(inputs.columns)
    shapes, values = Shapes.blank(0, settings.depth), np.zeros((0, len(plan.classes)), np.float32)
    penalty, losses = settings.penalty / sum(plan.class_rows), []
    gain_from_doubt = 0.0
    for generation in range(settings.generations):
        if generation:  # The validation rows steer the penalty: up while the head is too sure of them, else down.
            penalty *= _PENALTY_FACTOR if gain_from_doubt > 0 else 1 / _PENALTY_FACTOR
        new = yield from proposals(head, generation, values, cohort, settings, is_leafwise)
        if not new.is_sound(columns):
            raise ProtocolError("a site proposed a malformed tree")
        if generation == 0:
            new += Shapes.blank(1, settings.depth)  # A lone leaf learns the base rates.
        if generation == min(1, settings.generations - 1) and isinstance(inputs, FeatureSpace):
            new += _one_column_trees(inputs, shapes + new, settings.trees)
        shapes += new
        values = np.pad(values, ((0, new.leaf_count), (0, 0)))
        opening = yield from ask(AddTrees(head=head, column=new.column, threshold=new.threshold, size=values.shape))
        values, (loss, gain_from_doubt) = yield from refit(head, values, opening, penalty, len(shapes), settings.steps)
        losses.append(float(loss))
    return Grown(Forest(shapes, values, columns), losses, penalty)


def refit(
    head: str,
    values: Array,
    opening: list[Array],
    penalty: float,
    trees: int,
    steps: int,
    stiffness: Array | None = None,
) -> Stage[tuple[Array, Array]]:
    """With a `stiffness` for each value, values are held near where they are, and not near zero."""
    losses, gradient, curvature = opening
    # Most classes have no bearing on most leaves. Holding those values still bounds the bytes of a step.
    bearing = (curvature + np.abs(gradient) + penalty * np.abs(values) * (stiffness is None)).ravel()
    is_free = np.zeros(values.size, bool)
    is_free[np.argsort(-bearing, kind="stable")[:_MOST_FREE_VALUES]] = True
    is_free &= bearing >= min(_LEAST_BEARING * penalty, bearing.max())
    unsent = [np.packbits(is_free)]

    def question(weights: Array) -> FitLeaves:
        return FitLeaves(head=head, weights=weights, free=unsent.pop() if unsent else None)

    start, slopes, bends = (array.reshape(-1, 1)[is_free] for array in (values, gradient, curvature))
    opening = [losses, slopes, bends[:, None]]
    anchor = start * (stiffness is not None)
    penalties = _penalties(start - anchor, slopes, bends, penalty)
    if stiffness is not None:
        penalties += stiffness.reshape(-1, 1)[is_free]
    weights, losses = yield from minimise(
        question, start, opening, steps=steps, penalty=penalties, anchor=anchor, first_step=1 / trees
    )
    values = values.copy()
    values.flat[is_free] = weights.ravel()
    return values, losses


def _penalties(values: Array, slopes: Array, bends: Array, penalty: float) -> Array:
    """Each value's own L2 penalty, shaped to act as boosting does."""
    # A busy leaf is held back more than a small, pure one.
    penalties = penalty + _BUSY_LEAF_PENALTY * np.sqrt(penalty * bends)
    # Large values are held back less. Otherwise a small class is spread over thousands of leaves that fit it by chance.
    likely_size = np.abs(np.where(values == 0, _FIRST_STEP * slopes / (bends + penalties), values))
    return np.asarray(penalties * 2 * _MIDDLING_VALUE / (likely_size + _MIDDLING_VALUE))


def proposals(
    head: str,
    generation: int,
    values: Array,
    cohort: list[str],
    settings: HeadSettings,
    is_leafwise: bool,
    new_from: int | None = None,
) -> Stage[Shapes]:
    # The sites take turns, so that the forest does not grow with the federation.
    turns = range(generation * settings.trees, (generation + 1) * settings.trees)
    trees = Counter(cohort[turn % len(cohort)] for turn in turns)

    def question(bag: Bag) -> ProposeTrees:
        return ProposeTrees(
            head=head,
            generation=generation,
            values=values,
            trees=trees,
            depth=settings.depth,
            proposer="lightgbm" if is_leafwise else "xgboost",
            new_from=new_from,
            bag=bag,
        )

    items = yield from gather(question, settings.trees * (1 if new_from is None else 4), shape_bytes(settings.depth))
    return unpack_shapes([item for item in items if len(item) == shape_bytes(settings.depth)], settings.depth)


def _one_column_trees(space: FeatureSpace, proposed: Shapes, most: int) -> Shapes:
    """Trees that halve one much-used column again and again.

    A site cannot propose a cut between two classes unless it holds both. These offer every cut of the grid.
    """
    used = Counter(proposed.column[proposed.column != LEAF].tolist()).most_common(most)
    shapes = Shapes.blank(len(used), proposed.depth)
    for tree, (position, _) in enumerate(used):
        column = space.columns[position]
        # Gaps and `other` stay with their neighbour, because they may be too few for a leaf.
        ranges = {0: (int(column.kind == "number"), column.bins - (column.kind == "category"))}
        for node in range(shapes.column.shape[1]):
            low, high = ranges.get(node, (0, 0))
            if high - low > 1:
                middle = (low + high) // 2
                shapes.column[tree, node], shapes.threshold[tree, node] = position, middle
                ranges |= {2 * node + 1: (low, middle), 2 * node + 2: (middle, high)}
    return shapes

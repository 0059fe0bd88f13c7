"""Stage 3: the sites propose tree shapes, and all leaves are fitted together by sums."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from fedids.features.schema import FeatureSchema
from fedids.model.trees.forest import Forest
from fedids.model.trees.structure import LEAF, TreeStructures
from fedids.types import Array
from fedids_protocol.errors import ProtocolError
from fedids_protocol.queries.gbdt import AddTrees, FitLeaves, ProposeTrees, structure_bytes, unpack_structures
from fedids_protocol.queries.schema import GlobalSchema
from fedids_protocol.secagg.iblt import IBLT
from fedids_protocol.settings import GbdtSettings
from fedids_server.engine.lbfgs import minimise
from fedids_server.engine.stage import Stage, ask, gather

_PENALTY_FACTOR = 2.0
_BUSY_LEAF_PENALTY = 10.0
_MIDDLING_VALUE = 0.08
_FIRST_STEP = 0.3  # The share of its own Newton step that a new leaf can be expected to take.
_MAX_FREE_VALUES = 50_000
_MIN_SALIENCY = 0.02  # As a share of the penalty.


@dataclass(frozen=True)
class FittedForest:
    forest: Forest
    losses: list[float]  # By generation.
    penalty: float = 0.0  # The last that was used.


def grow_gbdt(
    gbdt_member: str,
    inputs: FeatureSchema | int,
    global_schema: GlobalSchema,
    cohort: list[str],
    settings: GbdtSettings,
    *,
    is_leafwise: bool = False,
) -> Stage[FittedForest]:
    """`inputs` is the feature space, or else how many of the encoders' outputs there are."""
    columns = inputs if isinstance(inputs, int) else len(inputs.columns)
    structures, values = TreeStructures.blank(0, settings.depth), np.zeros((0, len(global_schema.classes)), np.float32)
    penalty, losses = settings.penalty / sum(global_schema.class_rows), []
    overconfidence = 0.0
    for generation in range(settings.generations):
        if generation:  # The validation rows steer the penalty: up while the head is too sure of them, else down.
            penalty *= _PENALTY_FACTOR if overconfidence > 0 else 1 / _PENALTY_FACTOR
        new = yield from proposals(gbdt_member, generation, values, cohort, settings, is_leafwise)
        if not new.is_valid(columns):
            raise ProtocolError("a site proposed a malformed tree")
        if generation == 0:
            new += TreeStructures.blank(1, settings.depth)  # A lone leaf learns the base rates.
        if generation == min(1, settings.generations - 1) and isinstance(inputs, FeatureSchema):
            new += _one_column_trees(inputs, structures + new, settings.trees)
        structures += new
        values = np.pad(values, ((0, new.leaf_count), (0, 0)))
        opening = yield from ask(
            AddTrees(gbdt_member=gbdt_member, column=new.column, threshold=new.threshold, size=values.shape)
        )
        values, (loss, overconfidence) = yield from refit(
            gbdt_member, values, opening, penalty, len(structures), settings.steps
        )
        losses.append(float(loss))
    return FittedForest(Forest(structures, values, columns), losses, penalty)


def refit(
    gbdt_member: str,
    values: Array,
    opening: list[Array],
    penalty: float,
    trees: int,
    steps: int,
    prox_strength: Array | None = None,
) -> Stage[tuple[Array, Array]]:
    """With a `stiffness` for each value, values are held near where they are, and not near zero."""
    losses, gradient, hessian = opening
    # Most classes have no bearing on most leaves. Holding those values still bounds the bytes of a step.
    saliency = (hessian + np.abs(gradient) + penalty * np.abs(values) * (prox_strength is None)).ravel()
    is_free = np.zeros(values.size, bool)
    is_free[np.argsort(-saliency, kind="stable")[:_MAX_FREE_VALUES]] = True
    is_free &= saliency >= min(_MIN_SALIENCY * penalty, saliency.max())
    unsent = [np.packbits(is_free)]

    def query(weights: Array) -> FitLeaves:
        return FitLeaves(gbdt_member=gbdt_member, weights=weights, free=unsent.pop() if unsent else None)

    start, grad, hess_diag = (array.reshape(-1, 1)[is_free] for array in (values, gradient, hessian))
    opening = [losses, grad, hess_diag[:, None]]
    anchor = start * (prox_strength is not None)
    penalties = _penalties(start - anchor, grad, hess_diag, penalty)
    if prox_strength is not None:
        penalties += prox_strength.reshape(-1, 1)[is_free]
    weights, losses = yield from minimise(
        query, start, opening, steps=steps, penalty=penalties, anchor=anchor, first_step=1 / trees
    )
    values = values.copy()
    values.flat[is_free] = weights.ravel()
    return values, losses


def _penalties(values: Array, grad: Array, hess_diag: Array, penalty: float) -> Array:
    """Each value's own L2 penalty, shaped to act as boosting does."""
    # A busy leaf is held back more than a small, pure one.
    penalties = penalty + _BUSY_LEAF_PENALTY * np.sqrt(penalty * hess_diag)
    # Large values are held back less. Otherwise a small class is spread over thousands of leaves that fit it by chance.
    likely_size = np.abs(np.where(values == 0, _FIRST_STEP * grad / (hess_diag + penalties), values))
    return np.asarray(penalties * 2 * _MIDDLING_VALUE / (likely_size + _MIDDLING_VALUE))


def proposals(
    gbdt_member: str,
    generation: int,
    values: Array,
    cohort: list[str],
    settings: GbdtSettings,
    is_leafwise: bool,
    new_from: int | None = None,
) -> Stage[TreeStructures]:
    # The sites take turns, so that the forest does not grow with the federation.
    turns = range(generation * settings.trees, (generation + 1) * settings.trees)
    trees = Counter(cohort[turn % len(cohort)] for turn in turns)

    def query(iblt: IBLT) -> ProposeTrees:
        return ProposeTrees(
            gbdt_member=gbdt_member,
            generation=generation,
            values=values,
            trees=trees,
            depth=settings.depth,
            proposer="lightgbm" if is_leafwise else "xgboost",
            new_from=new_from,
            iblt=iblt,
        )

    items = yield from gather(query, settings.trees * (1 if new_from is None else 4), structure_bytes(settings.depth))
    return unpack_structures([item for item in items if len(item) == structure_bytes(settings.depth)], settings.depth)


def _one_column_trees(feature_schema: FeatureSchema, proposed: TreeStructures, most: int) -> TreeStructures:
    """Trees that halve one much-used column again and again.

    A site cannot propose a cut between two classes unless it holds both. These offer every cut of the grid.
    """
    used = Counter(proposed.column[proposed.column != LEAF].tolist()).most_common(most)
    structures = TreeStructures.blank(len(used), proposed.depth)
    for tree, (position, _) in enumerate(used):
        column = feature_schema.columns[position]
        # Gaps and `other` stay with their neighbour, because they may be too few for a leaf.
        ranges = {0: (int(column.kind == "number"), column.bins - (column.kind == "category"))}
        for node in range(structures.column.shape[1]):
            low, high = ranges.get(node, (0, 0))
            if high - low > 1:
                middle = (low + high) // 2
                structures.column[tree, node], structures.threshold[tree, node] = position, middle
                ranges |= {2 * node + 1: (low, middle), 2 * node + 2: (middle, high)}
    return structures

"""Stage 3: the sites propose tree shapes, and all leaves are fitted together by sums."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedids.base import Array
from fedids.forest import Forest
from fedids.shapes import Shapes
from fedids_protocol.bag import Bag
from fedids_protocol.errors import ProtocolError
from fedids_protocol.questions.learning import FitLeaves, Plan, ProposeTrees, Trees, shape_bytes, unpack_shapes
from fedids_protocol.settings import HeadSettings
from fedids_server.minimise import Fitted, minimise
from fedids_server.stage import Stage, gather, together

_PENALTY_FACTOR = 2.0


@dataclass(frozen=True)
class Grown:
    forest: Forest
    losses: list[float]  # By generation.


def grow_head(head: str, columns: int, plan: Plan, cohort: list[str], settings: HeadSettings) -> Stage[Grown]:
    """Each generation tries a weaker and a stronger penalty, and goes on with the one that validates better."""
    classes, penalty = len(plan.classes), settings.penalty
    shapes, values, losses = Shapes.blank(0, settings.depth), np.zeros((0, classes), np.float32), []
    for generation in range(settings.generations):
        new = yield from _proposals(head, generation, values, cohort, settings)
        if not new.is_sound(columns):
            raise ProtocolError("a site proposed a malformed tree")
        shapes += new
        start = np.vstack([values, np.zeros((new.leaf_count, classes), np.float32)]).reshape(-1, 1)
        penalties = [penalty / _PENALTY_FACTOR, penalty * _PENALTY_FACTOR]
        fits: list[Fitted] = yield from together(
            *(
                minimise(
                    partial(_fit_leaves, head, new if tried == penalties[0] else None),
                    start,
                    steps=settings.steps,
                    penalty=tried / sum(plan.class_rows),
                    first_step=1 / len(shapes),
                )
                for tried in penalties
            )
        )
        penalty, best = min(zip(penalties, fits, strict=True), key=lambda pair: pair[1].validation_loss)
        values = best.weights.reshape(-1, classes)
        losses.append(best.training_loss)
    return Grown(Forest(shapes, values, columns), losses)


def _fit_leaves(head: str, new: Shapes | None, weights: Array, first: bool) -> FitLeaves:
    return FitLeaves(
        head=head, weights=weights, with_curvature=first, new_trees=Trees.of(new) if first and new else None
    )


def _proposals(head: str, generation: int, values: Array, cohort: list[str], settings: HeadSettings) -> Stage[Shapes]:
    # The sites take turns, so that the forest does not grow with the federation.
    turns = range(generation * settings.trees, (generation + 1) * settings.trees)
    trees = Counter(cohort[turn % len(cohort)] for turn in turns)

    def question(bag: Bag) -> ProposeTrees:
        return ProposeTrees(head=head, generation=generation, values=values, trees=trees, depth=settings.depth, bag=bag)

    items = yield from gather(question, settings.trees, shape_bytes(settings.depth))
    proposed = unpack_shapes([item for item in items if len(item) == shape_bytes(settings.depth)], settings.depth)
    return proposed if generation else Shapes.blank(1, settings.depth) + proposed  # A lone leaf learns the base rates.

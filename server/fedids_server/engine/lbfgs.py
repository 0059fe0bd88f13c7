"""L-BFGS on summed gradients, with one round for each step.

SciPy's cannot be used, because it cannot yield between steps. There is no line search, since each point that is tried
costs a round: a step that raises the objective is rejected, and the next is half as long.

Weights are (blocks, block size) throughout, and the preconditioner is block-diagonal.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from fedids.types import FloatArray
from fedids_protocol.gradients import LossGradient
from fedids_protocol.query import Query
from fedids_server.engine.stage import Stage, ask

Total = TypeVar("Total", bound=LossGradient)

_MIN_CURVATURE = 1e-14


@dataclass(frozen=True)
class L2Penalty:
    """The term `sum(strength * (weights - centre) ** 2) / 2`. Each field is a number, or one for each weight."""

    strength: float | FloatArray
    centre: float | FloatArray = 0.0


@dataclass(frozen=True)
class Point(Generic[Total]):
    """Some weights, and what is known there.

    Attributes:
        weights: (blocks, block size).
        total: The sites' answer for them.
        objective: Its loss plus the penalty.
        gradient: The objective's.
    """

    weights: FloatArray
    total: Total
    objective: float
    gradient: FloatArray


class _CurvaturePair(NamedTuple):
    step: FloatArray
    gradient_change: FloatArray


def minimise(
    query_at: Callable[[FloatArray], Query[Total]],
    start: FloatArray,
    total_at_start: Total,
    hessian: FloatArray,
    *,
    penalty: L2Penalty,
    steps: int,
    first_step: float = 1.0,
) -> Stage[Point[Total]]:
    """Minimise the sites' summed loss plus a penalty.

    Args:
        query_at: Makes the query for the loss and its gradient at some weights.
        start: The first weights. Later ones keep their precision.
        total_at_start: The loss and its gradient there.
        hessian: (blocks, block size, block size): the loss's second derivatives there, which precondition every step.
        penalty: What is added to the loss.
        steps: The number of rounds.
        first_step: The fraction of the preconditioned Newton step to try first.

    Returns:
        The best point that was tried.
    """
    block_size = start.shape[1]
    damped = hessian + np.broadcast_to(penalty.strength, start.shape)[:, :, None] * np.eye(block_size)
    preconditioner = 1 / damped if block_size == 1 else np.linalg.inv(damped)

    best = _penalised(start, total_at_start, penalty)
    history: list[_CurvaturePair] = []
    step_length = 1.0
    for _ in range(steps):
        step = -step_length * _newton_direction(best.gradient, history, preconditioner, first_step)
        weights = (best.weights + step).astype(start.dtype)
        total = yield from ask(query_at(weights))
        tried = _penalised(weights, total, penalty)
        gradient_change = tried.gradient - best.gradient
        if np.vdot(step, gradient_change) > _MIN_CURVATURE:  # Even a step that went too far shows the curvature.
            history.append(_CurvaturePair(step, gradient_change))
        if tried.objective <= best.objective:
            best = tried
            step_length = 1.0
        else:
            step_length /= 2
    return best


def _penalised(weights: FloatArray, total: Total, penalty: L2Penalty) -> Point[Total]:
    offset = weights - penalty.centre
    penalty_gradient = penalty.strength * offset
    objective = total.loss + float(np.vdot(penalty_gradient, offset)) / 2
    return Point(weights, total, objective, total.gradient + penalty_gradient)


def _newton_direction(
    gradient: FloatArray, history: list[_CurvaturePair], preconditioner: FloatArray, first_step: float
) -> FloatArray:
    """The estimated inverse Hessian times the gradient, by the two-loop recursion."""

    def preconditioned(vector: FloatArray) -> FloatArray:
        return np.asarray(np.einsum("bij,bj->bi", preconditioner, vector))

    if not history:
        return first_step * preconditioned(gradient)

    direction = gradient.copy()
    alphas = []
    for step, change in reversed(history):
        alpha = np.vdot(step, direction) / np.vdot(step, change)
        direction -= alpha * change
        alphas.append(alpha)

    last_step, last_change = history[-1]
    scale = np.vdot(last_step, last_change) / np.vdot(last_change, preconditioned(last_change))
    direction = scale * preconditioned(direction)

    for (step, change), alpha in zip(history, reversed(alphas), strict=True):
        beta = np.vdot(change, direction) / np.vdot(step, change)
        direction += (alpha - beta) * step
    return direction

"""Fitting weights by summed gradients: L-BFGS, with one round trip for each step."""

from collections.abc import Callable

import numpy as np

from fedids.types import Array
from fedids_protocol.query import Query
from fedids_server.engine.stage import Stage, ask


def minimise(
    query: Callable[[Array], Query],
    start: Array,
    opening: list[Array],
    *,
    steps: int,
    penalty: float | Array,
    anchor: float | Array = 0.0,
    first_step: float = 1.0,
) -> Stage[tuple[Array, Array]]:
    """Minimise the sites' first loss plus `penalty / 2 * (weights - anchor) ** 2`. Returns the weights and losses.

    `question` asks for the losses and the gradient. `opening` holds those at the start, and then the curvature there,
    which preconditions every step.
    """

    def penalised(weights: Array, losses: Array, gradient: Array) -> tuple[float, Array]:
        pull = penalty * (weights - anchor)
        return losses[0] + np.vdot(pull, weights - anchor) / 2, gradient + pull

    weights = start
    losses, gradient, hessian = opening
    objective, gradient = penalised(weights, losses, gradient)
    damped = hessian + np.broadcast_to(penalty, start.shape)[:, :, None] * np.eye(start.shape[1])
    inverse = 1 / damped if start.shape[1] == 1 else np.linalg.inv(damped)
    memory: list[tuple[Array, Array]] = []
    length = 1.0
    for _ in range(steps):
        move = -length * _direction(gradient, memory, inverse, first_step)
        trial = (weights + move).astype(start.dtype)
        trial_losses, trial_gradient = yield from ask(query(trial))
        trial_objective, trial_gradient = penalised(trial, trial_losses, trial_gradient)
        if np.vdot(move, trial_gradient - gradient) > 1e-14:  # Even a step that went too far shows the curvature.
            memory.append((move, trial_gradient - gradient))
        if trial_objective <= objective:
            weights, losses, objective, gradient, length = trial, trial_losses, trial_objective, trial_gradient, 1.0
        else:
            length /= 2
    return weights, losses


def _direction(gradient: Array, memory: list[tuple[Array, Array]], inverse: Array, first_step: float) -> Array:
    def preconditioned(vector: Array) -> Array:
        return np.asarray(np.einsum("bij,bj->bi", inverse, vector))

    direction, alphas = gradient.copy(), []
    for move, change in reversed(memory):
        alphas.append(np.vdot(move, direction) / np.vdot(move, change))
        direction -= alphas[-1] * change
    scale = np.vdot(*memory[-1]) / np.vdot(memory[-1][1], preconditioned(memory[-1][1])) if memory else first_step
    direction = scale * preconditioned(direction)
    for (move, change), alpha in zip(memory, reversed(alphas), strict=True):
        direction += (alpha - np.vdot(change, direction) / np.vdot(move, change)) * move
    return direction

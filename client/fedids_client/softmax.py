"""The weighted cross-entropy that leaves, last layers and fusion weights are all fitted to."""

import numpy as np

from fedids.base import Array
from fedids.ensemble import log_softmax


def loss(logits: Array, classes: Array, shares: Array) -> float:
    return -float(log_softmax(logits)[np.arange(len(classes)), classes] @ shares)


def loss_and_slopes(logits: Array, classes: Array, shares: Array) -> tuple[float, Array, Array]:
    """The loss, its gradient in the logits, and the probabilities."""
    log_chances, rows = log_softmax(logits), np.arange(len(classes))
    chances = np.exp(log_chances)
    slopes = chances * shares[:, None].astype(logits.dtype)
    slopes[rows, classes] -= shares
    return -float(log_chances[rows, classes] @ shares), slopes, chances


def bends(chances: Array, shares: Array) -> Array:
    """The loss's second derivative in each logit."""
    return np.asarray(chances * (1 - chances) * shares[:, None].astype(chances.dtype))

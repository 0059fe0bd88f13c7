"""The weighted cross-entropy that leaves, last layers and fusion weights are all fitted to."""

import numpy as np

from fedids.model.ensemble import log_softmax
from fedids.types import Array


def loss(logits: Array, classes: Array, sample_weight: Array) -> float:
    return -float(log_softmax(logits)[np.arange(len(classes)), classes] @ sample_weight)


def loss_and_grad(logits: Array, classes: Array, sample_weight: Array) -> tuple[float, Array, Array]:
    """The loss, its gradient in the logits, and the probabilities."""
    log_probs, rows = log_softmax(logits), np.arange(len(classes))
    probs = np.exp(log_probs)
    grad = probs * sample_weight[:, None].astype(logits.dtype)
    grad[rows, classes] -= sample_weight
    return -float(log_probs[rows, classes] @ sample_weight), grad, probs


def hess_diag(probs: Array, sample_weight: Array) -> Array:
    """The loss's second derivative in each logit."""
    return np.asarray(probs * (1 - probs) * sample_weight[:, None].astype(probs.dtype))

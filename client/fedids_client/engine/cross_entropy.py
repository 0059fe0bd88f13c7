"""The weighted cross-entropy, to which leaf weights, readouts and fusion weights are all fitted.

Throughout, `logits` and `probs` are (rows, classes), and `classes` and `sample_weight` are (rows,).
"""

from typing import NamedTuple

import numpy as np

from fedids.model.ensemble import log_softmax
from fedids.types import FloatArray, IntArray


class CrossEntropy(NamedTuple):
    """The loss at some logits, and what its derivatives are made of.

    Attributes:
        loss: The weighted sum over the rows, in nats.
        logit_gradient: (rows, classes): the loss's derivative in each logit.
        probs: (rows, classes): the softmax of the logits.
    """

    loss: float
    logit_gradient: FloatArray
    probs: FloatArray


def loss(logits: FloatArray, classes: IntArray, sample_weight: FloatArray) -> float:
    """The weighted sum over the rows, in nats."""
    return -float(log_softmax(logits)[np.arange(len(classes)), classes] @ sample_weight)


def loss_and_gradient(logits: FloatArray, classes: IntArray, sample_weight: FloatArray) -> CrossEntropy:
    """The loss and its gradient, which has the logits' precision."""
    rows = np.arange(len(classes))
    log_probs = log_softmax(logits)
    probs = np.exp(log_probs)
    gradient = probs * sample_weight[:, None].astype(logits.dtype)
    gradient[rows, classes] -= sample_weight
    return CrossEntropy(-float(log_probs[rows, classes] @ sample_weight), gradient, probs)


def hess_diag(probs: FloatArray, sample_weight: FloatArray) -> FloatArray:
    """(rows, classes): the loss's second derivative in each logit."""
    return probs * (1 - probs) * sample_weight[:, None].astype(probs.dtype)

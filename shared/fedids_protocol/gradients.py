"""The answers from which the coordinator fits weights: a loss and its derivatives, each a sum over rows."""

from dataclasses import dataclass

from fedids.types import FloatArray
from fedids_protocol.secagg.fixed_point import AggregateSpec

_MAX_MAGNITUDE = 1e6
LOSS = AggregateSpec((), _MAX_MAGNITUDE, bits=64)


@dataclass(frozen=True)
class LossGradient:
    """The weighted cross-entropy at some weights, and its gradient.

    Attributes:
        loss: The sum over rows of the sample weight times the cross-entropy, in nats.
        gradient: Of the weights' shape, (blocks, block size).
    """

    loss: float
    gradient: FloatArray


@dataclass(frozen=True)
class LossHessian(LossGradient):
    """The same with second derivatives, which are sent once at the start of a fit.

    Attributes:
        hessian: The Hessian's diagonal blocks, (blocks, block size, block size).
    """

    hessian: FloatArray

    def first_order(self) -> LossGradient:
        """The same without the Hessian."""
        return LossGradient(self.loss, self.gradient)


def gradient_sums(weights: FloatArray) -> dict[str, AggregateSpec]:
    """The encoding of a `LossGradient` for weights of shape (blocks, block size)."""
    return {"loss": LOSS, "gradient": AggregateSpec(weights.shape, _MAX_MAGNITUDE, bits=64)}


def hessian_sums(weights: FloatArray) -> dict[str, AggregateSpec]:
    """The encoding of a `LossHessian` for weights of shape (blocks, block size)."""
    shape = (*weights.shape, weights.shape[-1])
    return gradient_sums(weights) | {"hessian": AggregateSpec(shape, _MAX_MAGNITUDE, bits=64)}

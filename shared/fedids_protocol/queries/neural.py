"""The networks: federated averaging of their parameters, and then a refit of their readouts (last layers)."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from fedids.types import FloatArray
from fedids_protocol.gradients import LOSS, LossGradient, LossHessian, gradient_sums, hessian_sums
from fedids_protocol.query import FloatField, NoAnswer, Query
from fedids_protocol.secagg.fixed_point import AggregateSpec

MAX_GRADIENT_NORM = 8.0  # A site clips each batch's gradient to this.
MAX_CHANGE = 16.0  # And each parameter's change in a round to this.


@dataclass(frozen=True)
class NetworkUpdate:
    """A site's local training in one round.

    Each field is multiplied by the site's weight, so that a total divided by the total weight is a weighted mean.

    Attributes:
        site_weight: The site's fraction of the federation's rows, or of their sample weight. 0 if it sat out.
        weighted_loss: Its mean loss over the local steps.
        weighted_change: (parameters,), its parameters after the steps less those before.
        weighted_gradient: (parameters,), its mean gradient. None unless the query has a `global_control`.
    """

    site_weight: float
    weighted_loss: float
    weighted_change: FloatArray
    weighted_gradient: FloatArray | None = None


class TrainNetwork(Query[NetworkUpdate]):
    """Take local optimiser steps from the global parameters.

    Attributes:
        member: The network's name in the recipe.
        round: The network round. In round 0 a site builds the network and its optimiser, which it then keeps.
        parameters: (parameters,) float32: the trainable ones, and then the running statistics.
        learning_rate: For this round.
        share_by_class_weight: Whether a site's weight is its rows' sample weight, rather than their number.
        proximal: FedProx's coefficient, or 0.
        global_control: (parameters,), SCAFFOLD's control variate: the federation's mean gradient in the last round.
        sites: Those that train in this round, or None for all. The others answer with zeros.
    """

    kind: Literal["train_network"] = "train_network"
    suppression = "Nothing, but gradients and changes are clipped. The policy refuses `sites` fewer than min_sites."

    member: str
    round: int = Field(ge=0)
    parameters: FloatField
    learning_rate: float = Field(gt=0)
    share_by_class_weight: bool = False
    proximal: float = Field(0.0, ge=0)
    global_control: FloatField | None = None
    sites: list[str] | None = None

    def sums(self) -> dict[str, AggregateSpec]:
        """Real numbers, whose bounds hold because a site clips them and its weight is at most 1."""
        specs = {
            "site_weight": LOSS,
            "weighted_loss": LOSS,
            "weighted_change": AggregateSpec(self.parameters.shape, MAX_CHANGE),
        }
        if self.global_control is not None:
            specs["weighted_gradient"] = AggregateSpec(self.parameters.shape, MAX_GRADIENT_NORM)
        return specs


class UseEncoders(Query[NoAnswer]):
    """Compute the trained networks' embeddings of the rows, for the readouts and the encoder head to be fitted on.

    Attributes:
        graphs: Each network in ONNX, by member.
    """

    kind: Literal["use_encoders"] = "use_encoders"

    graphs: dict[str, bytes]


class StartReadoutFit(Query[LossHessian]):
    """Give the training loss and its first and second derivatives in a network's readout.

    Attributes:
        member: The network's name in the recipe.
        weights: (classes, embedding width + 1), with the bias last.
    """

    kind: Literal["start_readout_fit"] = "start_readout_fit"
    suppression = "Nothing: each value is a sum over all of the site's training rows."

    member: str
    weights: FloatField

    def sums(self) -> dict[str, AggregateSpec]:
        """The Hessian has one block for each class."""
        return hessian_sums(self.weights)


class FitReadout(Query[LossGradient]):
    """As `StartReadoutFit`, without the Hessian."""

    kind: Literal["fit_readout"] = "fit_readout"
    suppression = StartReadoutFit.suppression

    member: str
    weights: FloatField

    def sums(self) -> dict[str, AggregateSpec]:
        """The loss and the gradient."""
        return gradient_sums(self.weights)

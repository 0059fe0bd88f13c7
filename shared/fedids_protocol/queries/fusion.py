"""Fusion: fitting and comparing ways to combine the members' predictions, on the sites' validation rows."""

from dataclasses import dataclass
from typing import Literal

from fedids.model.fusion import Fusion
from fedids.model.thresholds import SCORE_EDGES
from fedids.types import FloatArray, IntArray
from fedids_protocol.gradients import LOSS, LossGradient, LossHessian, gradient_sums, hessian_sums
from fedids_protocol.query import FloatField, Query
from fedids_protocol.secagg.fixed_point import AggregateSpec


@dataclass(frozen=True)
class AnomalyHistograms:
    """How the anomaly members score benign validation rows.

    Attributes:
        benign: (anomaly members, cells of `SCORE_EDGES`).
    """

    benign: IntArray


class TryModel(Query[AnomalyHistograms]):
    """Run every member on the validation rows, and keep the predictions for fusion, thresholds and evaluation.

    Attributes:
        model: A model file, whose fusion and thresholds are not final.
        anomaly_members: How many it has.
    """

    kind: Literal["try_model"] = "try_model"
    suppression = "Nothing: only scores are counted, never features."

    model: bytes
    anomaly_members: int

    def sums(self) -> dict[str, AggregateSpec]:
        """Counts."""
        return {"benign": AggregateSpec((self.anomaly_members, len(SCORE_EDGES)))}


class StartFusionFit(Query[LossHessian]):
    """Give the validation loss of a learned fusion, and its first and second derivatives in the fusion's parameters.

    Attributes:
        weights: (1, parameters): the classifiers' weights, then the anomaly members', then the classes' offsets.
        anomaly_levels: What is subtracted from each anomaly member's score.
    """

    kind: Literal["start_fusion_fit"] = "start_fusion_fit"
    suppression = "Nothing: each value is a sum over all of the site's validation rows."

    weights: FloatField
    anomaly_levels: list[float]

    def sums(self) -> dict[str, AggregateSpec]:
        """The Hessian is one full block."""
        return hessian_sums(self.weights)


class FitFusion(Query[LossGradient]):
    """As `StartFusionFit`, without the Hessian."""

    kind: Literal["fit_fusion"] = "fit_fusion"
    suppression = StartFusionFit.suppression

    weights: FloatField
    anomaly_levels: list[float]

    def sums(self) -> dict[str, AggregateSpec]:
        """The loss and the gradient."""
        return gradient_sums(self.weights)


@dataclass(frozen=True)
class FusionQuality:
    """How well some fusions classify the validation rows.

    Attributes:
        confusions: (fusions, true classes, predicted classes).
        losses: (fusions,): the weighted cross-entropy.
    """

    confusions: IntArray
    losses: FloatArray


class TryFusions(Query[FusionQuality]):
    """Classify the validation rows with each of these fusions."""

    kind: Literal["try_fusions"] = "try_fusions"
    suppression = "Nothing: only classes and predictions are counted, never features."

    fusions: list[Fusion]
    classes: int

    def sums(self) -> dict[str, AggregateSpec]:
        """Counts, and losses."""
        return {
            "confusions": AggregateSpec((len(self.fusions), self.classes, self.classes)),
            "losses": AggregateSpec((len(self.fusions),), LOSS.bound, LOSS.bits),
        }

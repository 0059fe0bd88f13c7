"""Stage 4: the global fusion weights, and how sure the plain head must be to decide alone."""

import numpy as np

from fedids.base import Array
from fedids.fusion import Fusion
from fedids.metrics import macro_f1
from fedids_protocol.questions.judging import FitFusion, TryFusions
from fedids_protocol.questions.learning import Plan
from fedids_server.minimise import minimise
from fedids_server.stage import Stage, ask

_STEPS = 6
_PRIOR_ROWS = 10.0  # How many rows' worth of evidence it takes to move a weight from an equal vote.
_SURE_ABOVE = (0.9, 0.97, 0.99, 0.997, 0.999, 0.9997, 0.9999, 1.0)
_CASCADE_LOSS = 1.01
_FALLBACK_MARGIN = 0.01


def equal_vote(classifiers: int, classes: int) -> Fusion:
    return Fusion(weights=[1 / classifiers] * classifiers, anomaly_weight=0, offsets=[0] * classes)


def learn_fusion(classifiers: int, plan: Plan) -> Stage[tuple[Fusion, float]]:
    """The fusion, and the share of validation rows that need more than the plain head."""
    classes = len(plan.classes)
    even = equal_vote(classifiers, classes)
    start = np.array([[*even.weights, even.anomaly_weight, *even.offsets]])
    opening = yield from ask(FitFusion(weights=start, with_curvature=True))
    fitted, _ = yield from minimise(
        lambda weights: FitFusion(weights=weights),
        start,
        opening,
        steps=_STEPS,
        penalty=_PRIOR_ROWS / sum(plan.class_rows),
        anchor=start,
    )
    weights, (anomaly_weight,), offsets = np.split(fitted[0], [classifiers, classifiers + 1])
    learned = Fusion(weights=weights.tolist(), anomaly_weight=anomaly_weight, offsets=offsets.tolist())
    alone = [even.model_copy(update={"weights": row.tolist()}) for row in np.eye(classifiers)]
    options = [fusion.model_copy(update={"sure_above": sure}) for fusion in (learned, *alone) for sure in _SURE_ABOVE]
    confusions, losses, unsure = yield from ask(TryFusions(fusions=options, classes=classes))
    chosen = _choose(confusions, losses)
    return options[chosen], float(unsure[chosen] / max(1, confusions[chosen].sum()))


def _choose(confusions: Array, losses: Array) -> int:
    """The learned fusion unless a member alone is clearly better, with the cheapest cascade that costs nothing."""
    quality = np.array([macro_f1(counts) for counts in confusions]).reshape(-1, len(_SURE_ABOVE))
    losses = losses.reshape(quality.shape)
    is_better = (quality[:, -1] > quality[0, -1] + _FALLBACK_MARGIN) & (losses[:, -1] < losses[0, -1] * 1.1)
    best = int(np.argmax(quality[:, -1] * is_better))
    is_as_good = (losses[best] <= losses[best, -1] * _CASCADE_LOSS + 1e-9) & (
        quality[best] >= quality[best, -1] - 0.001
    )
    return best * len(_SURE_ABOVE) + int(np.argmax(is_as_good))

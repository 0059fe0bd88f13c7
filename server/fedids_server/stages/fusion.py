"""Stage 4: the global fusion weights, and how sure the plain head must be to decide alone."""

import numpy as np

from fedids.base import Array
from fedids.fusion import Fusion
from fedids.metrics import macro_f1
from fedids_protocol.questions.judging import FitFusion, TryFusions
from fedids_protocol.questions.learning import Plan
from fedids_protocol.settings import Settings
from fedids_server.minimise import minimise
from fedids_server.stage import Stage, ask

_STEPS = 6
_WEIGHT_PRIOR_ROWS = 300.0  # How much evidence it takes to move a weight from its prior.
_OFFSET_PRIOR_ROWS = 15.0
_STRENGTHS = (0.6, 0.8, 1.0)  # A member is often too sure of itself.
_SURE_ABOVE = (0.9, 0.97, 0.99, 0.997, 0.999, 0.9997, 0.9999, 1.0)
_CASCADE_LOSS = 1.01
_FALLBACK_MARGIN = 0.01


def equal_vote(classifiers: int, classes: int) -> Fusion:
    return Fusion(weights=[1 / classifiers] * classifiers, anomaly_weight=0, offsets=[0] * classes)


def learn_fusion(classifiers: int, plan: Plan, settings: Settings) -> Stage[tuple[Fusion, float]]:
    """The fusion, and the share of validation rows that need more than the plain head."""
    classes = len(plan.classes)
    sizes = np.log(np.maximum(plan.class_rows, 1))
    offsets = (settings.weight_power - settings.fusion_power) * (sizes - sizes.mean())
    start = np.array([[*equal_vote(classifiers, classes).weights, 0, *offsets]])
    alone = np.eye(classifiers)
    singles = [_fusion(member * strength, 0, offsets) for member in alone for strength in _STRENGTHS]
    (confusions, losses, _), opening = yield [
        TryFusions(fusions=singles, classes=classes),
        FitFusion(weights=start, with_curvature=True),
    ]
    rows, all_rows = max(1, confusions[0].sum()), sum(plan.class_rows)
    prior = _prior(losses.reshape(classifiers, -1) * all_rows / rows, rows)
    fitted, _ = yield from minimise(
        lambda weights: FitFusion(weights=weights),
        start,
        opening,
        steps=_STEPS,
        penalty=np.repeat([_WEIGHT_PRIOR_ROWS, _OFFSET_PRIOR_ROWS], [classifiers + 1, classes]) / all_rows,
        anchor=np.array([[*prior, 0, *offsets]]),
    )
    learned = _fusion(fitted[0, :classifiers], fitted[0, classifiers], fitted[0, classifiers + 1 :])
    fusions = [learned, *(_fusion(member, 0, np.zeros(classes)) for member in alone)]
    options = [fusion.model_copy(update={"sure_above": sure}) for fusion in fusions for sure in _SURE_ABOVE]
    confusions, losses, unsure = yield from ask(TryFusions(fusions=options, classes=classes))
    chosen = _choose(confusions, losses)
    return options[chosen], float(unsure[chosen] / rows)


def _fusion(weights: Array, anomaly_weight: float, offsets: Array) -> Fusion:
    return Fusion(weights=weights.tolist(), anomaly_weight=anomaly_weight, offsets=offsets.tolist())


def _prior(mean_losses: Array, rows: int) -> Array:
    """Members that the validation rows can hardly tell from the best share the vote, and the others start at zero."""
    best = mean_losses.min(axis=1)
    shares = np.exp(-2 * np.sqrt(rows) * (best - best.min()))
    return np.asarray(shares / shares.sum() * np.take(_STRENGTHS, mean_losses.argmin(axis=1)))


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

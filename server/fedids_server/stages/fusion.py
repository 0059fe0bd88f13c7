"""Stage 4: the global fusion weights."""

import numpy as np

from fedids.evaluation.metrics import macro_f1
from fedids.model.ensemble import Ensemble
from fedids.model.fusion import Fusion
from fedids.model.thresholds import AlertThresholds, kth_highest
from fedids.types import Array
from fedids_protocol.queries.evaluation import FitFusion, TryFusions, ViewScores
from fedids_protocol.queries.schema import GlobalSchema
from fedids_protocol.settings import Settings
from fedids_server.engine.lbfgs import minimise
from fedids_server.engine.stage import Stage, ask
from fedids_server.stages.thresholds import thresholds_for

_STEPS = 6
_WEIGHT_PRIOR_ROWS = 300.0  # How much evidence it takes to move a weight from its prior.
_OFFSET_PRIOR_ROWS = 15.0
_STRENGTHS = (0.6, 0.8, 1.0)  # A member is often too sure of itself.
_FALLBACK_MARGIN = 0.01
_OBJECTING_SHARE = 0.05  # Of benign rows, to which each anomaly member objects.


def equal_vote(ensemble: Ensemble, classes: int, histograms: Array | None = None) -> Fusion:
    """`histograms` are each anomaly member's, of benign rows."""
    judges, anomaly_detectors = len(ensemble.classifiers), len(ensemble.anomaly_members)
    levels = [0.0] * anomaly_detectors
    if histograms is not None and histograms.any():
        levels = [float(kth_highest(counts, max(1, counts.sum() * _OBJECTING_SHARE))) for counts in histograms]
    return Fusion(
        weights=[1 / judges for _ in range(judges)],
        anomaly_weights=[0 if judges else 1 / anomaly_detectors for _ in range(anomaly_detectors)],
        anomaly_levels=levels,
        offsets=[0] * classes,
    )


def settle_fusion(
    ensemble: Ensemble, equal: Fusion, global_schema: GlobalSchema, settings: Settings
) -> Stage[tuple[Fusion, AlertThresholds]]:
    classes, members = len(global_schema.classes), settings.members
    if not ensemble.classifiers:
        candidates = [equal]
    elif settings.fusion == "vote":
        votes = {
            "weights": [members[name].weight for name in ensemble.classifiers],
            "anomaly_weights": [members[name].weight for name in ensemble.anomaly_members],
        }
        candidates = [equal.model_copy(update=votes | {"rule": "vote", "quorum": settings.quorum})]
    elif settings.fusion == "soft-vote":
        confusions, _ = yield from ask(TryFusions(fusions=_each_alone(equal), classes=classes))
        right = np.trace(confusions, axis1=1, axis2=2) + 1e-9
        candidates = [equal.model_copy(update={"rule": "soft-vote", "weights": (right / right.sum()).tolist()})]
    else:
        candidates = [(yield from _learn(equal, global_schema, settings)), *_each_alone(equal)]
    return (yield from best_of(candidates, classes, settings.alarm_budget))


def best_of(
    candidates: list[Fusion], classes: int, budget: float, earlier: AlertThresholds | None = None
) -> Stage[tuple[Fusion, AlertThresholds]]:
    """The first, unless another is clearly better on the validation rows."""
    (confusions, losses), (histograms,) = yield [
        TryFusions(fusions=candidates, classes=classes),
        ViewScores(fusions=candidates),
    ]
    quality = np.array([macro_f1(counts) for counts in confusions])
    chosen = int(np.argmax(quality * ((quality > quality[0] + _FALLBACK_MARGIN) & (losses < losses[0] * 1.1))))
    return candidates[chosen], thresholds_for(candidates[chosen], histograms[chosen], budget, earlier)


def _each_alone(equal: Fusion, strengths: tuple[float, ...] = (1.0,)) -> list[Fusion]:
    alone = np.eye(len(equal.weights))
    return [equal.model_copy(update={"weights": (own * by).tolist()}) for own in alone for by in strengths]


def _learn(equal: Fusion, global_schema: GlobalSchema, settings: Settings) -> Stage[Fusion]:
    classes, judges, levels = len(global_schema.classes), len(equal.weights), equal.anomaly_levels
    sizes = np.log(np.maximum(global_schema.class_rows, 1))
    offsets = ((settings.weight_power - settings.fusion_power) * (sizes - sizes.mean())).tolist()
    start = np.array([[*equal.weights, *equal.anomaly_weights, *offsets]])
    (confusions, losses), opening = yield [
        TryFusions(fusions=_each_alone(equal.model_copy(update={"offsets": offsets}), _STRENGTHS), classes=classes),
        FitFusion(weights=start, anomaly_levels=levels, with_hessian=True),
    ]
    rows, all_rows = max(1, confusions[0].sum()), sum(global_schema.class_rows)
    prior = _prior(losses.reshape(judges, -1) * all_rows / rows, rows)
    fitted, _ = yield from minimise(
        lambda weights: FitFusion(weights=weights, anomaly_levels=levels),
        start,
        opening,
        steps=_STEPS,
        penalty=np.repeat([_WEIGHT_PRIOR_ROWS, _OFFSET_PRIOR_ROWS], [judges + len(levels), classes]) / all_rows,
        anchor=np.array([[*prior, *equal.anomaly_weights, *offsets]]),
    )
    parts = (part.tolist() for part in np.split(fitted[0], [judges, judges + len(levels)]))
    return equal.model_copy(update=dict(zip(("weights", "anomaly_weights", "offsets"), parts, strict=True)))


def _prior(mean_losses: Array, rows: int) -> Array:
    """Members that the validation rows can hardly tell from the best share the vote, and the others start at zero."""
    best = mean_losses.min(axis=1)
    weights = np.exp(-2 * np.sqrt(rows) * (best - best.min()))
    return np.asarray(weights / weights.sum() * np.take(_STRENGTHS, mean_losses.argmin(axis=1)))

"""What the federation is compared with: XGBoost on one site's rows, and on everybody's."""

import numpy as np
import xgboost

from fedids import cells, metrics
from fedids.base import Array
from fedids.ensemble import log_softmax
from fedids.fusion import attack_log_odds
from fedids.metrics import Figures
from fedids_client.rows import SiteRows
from fedids_client.site import Site
from fedids_protocol.questions.judging import score_histogram
from fedids_protocol.questions.learning import Part
from fedids_sim.federation import site_workers

_OPTIONS = {"objective": "multi:softprob", "max_depth": 8, "eta": 0.15, "nthread": 1}
_ROUNDS = 100
_LARGEST = float(np.finfo(np.float32).max)


def baselines(sites: list[tuple[Site, SiteRows]]) -> tuple[list[Figures | None], Figures | None]:
    """Each site alone, and all pooled, both judged on all sites' test rows."""
    plan = sites[0][1].plan
    values = np.vstack([_own_values(*site) for site in sites])
    classes = np.concatenate([rows.everything.classes for _, rows in sites])
    parts = np.concatenate([rows.parts for _, rows in sites])
    owner = np.repeat(np.arange(len(sites)), [len(rows.parts) for _, rows in sites])
    kinds = ["c" if column.kind == "category" else "q" for column in plan.space.columns]
    truth = classes[parts == Part.TEST]

    def judged(learned: Array) -> Figures | None:
        if not learned.any():
            return None
        seen, labels, counts = np.unique(classes[learned], return_inverse=True, return_counts=True)
        logits = np.full((len(truth), len(plan.classes)), -1e3)
        logits[:, seen] = 0
        if len(seen) > 1:
            weights = counts[labels] ** -0.5
            rows = xgboost.QuantileDMatrix(
                values[learned],
                labels,
                weight=weights / weights.mean(),
                feature_types=kinds,
                enable_categorical=True,
                nthread=1,
            )
            booster = xgboost.train(_OPTIONS | {"num_class": len(seen)}, rows, _ROUNDS)
            logits[:, seen] = booster.inplace_predict(values[parts == Part.TEST], predict_type="margin")
        scores = attack_log_odds(log_softmax(logits))
        histograms = np.array([score_histogram(scores[truth == 0]), score_histogram(scores[truth > 0])])
        return metrics.figures(
            metrics.confusion(truth, logits.argmax(axis=1), len(plan.classes)), histograms, plan.classes
        )

    learnable = np.isin(parts, [Part.TRAINING, Part.VALIDATION])
    with site_workers() as workers:
        pooled, *alone = workers.map(judged, [learnable, *(learnable & (owner == at) for at in range(len(sites)))])
    return alone, pooled


def _own_values(site: Site, rows: SiteRows) -> Array:
    """Numbers as they were, so that the baselines do not depend on the federation's grid."""
    values = rows.everything.rows.codes.astype(np.float32)
    for position, column in enumerate(rows.plan.space.columns):
        if column.kind == "number":
            numbers = cells.numbers(site.records.inputs.columns[column.name], column.name)
            values[:, position] = np.clip(numbers, -_LARGEST, _LARGEST)
    return values

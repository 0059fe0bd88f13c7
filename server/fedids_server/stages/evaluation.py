"""Stage 6: how good the model is, over all sites together."""

from fedids import metrics
from fedids.base import Array
from fedids.ensemble import AUTOENCODER
from fedids.model import Model
from fedids.results import Evaluation
from fedids_protocol.questions.judging import Evaluate
from fedids_protocol.questions.learning import Part
from fedids_server.stage import Stage, ask


def evaluate(model: Model, part: Part) -> Stage[Evaluation]:
    totals = yield from ask(Evaluate(fusion=model.fusion, alarm=model.alarm, part=part))
    return evaluation(totals, model, part)


def evaluation(totals: list[Array], model: Model, part: Part) -> Evaluation:
    confusions, histograms, alerts = totals
    fused, *members = (metrics.figures(*pair, model.classes) for pair in zip(confusions, histograms[:-1], strict=True))
    return Evaluation(
        rows="test" if part == Part.TEST else "validation",
        fused=fused,
        alerts=metrics.detection(confusions[0].sum(axis=1), alerts),
        alerts_by_class=dict(zip(model.classes, alerts.tolist(), strict=True)),
        members=dict(zip(model.ensemble.classifiers, members, strict=True)),
        anomaly_members={AUTOENCODER: metrics.ranking(histograms[-1])},
    )

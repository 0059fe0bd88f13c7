"""A site's part in evaluating a finished model, on rows that the model did not learn from."""

from dataclasses import replace

import numpy as np

from fedids.model.fusion import attack_log_odds
from fedids.model.thresholds import score_histogram
from fedids.types import BoolArray, FloatArray, IntArray
from fedids_client.engine.loaded_model import LoadedModel, MemberOutputs
from fedids_client.engine.routing import Handlers
from fedids_client.engine.site_state import SiteState
from fedids_client.handlers.evaluation.forecasts import NO_FORECASTS, forecast_errors
from fedids_client.handlers.evaluation.importance import NO_IMPORTANCE, column_importance
from fedids_protocol.queries.begin import Split
from fedids_protocol.queries.evaluation import HISTOGRAM_PAIR, Evaluate, EvaluationCounts

HANDLERS = Handlers()


@HANDLERS.register(Evaluate)
def evaluate(site: SiteState, query: Evaluate) -> EvaluationCounts:
    """Answer, and keep the answer, from which a simulation reports each site's own figures."""
    return site.keep(evaluation_counts(site.require(LoadedModel), query))


def evaluation_counts(loaded: LoadedModel, query: Evaluate) -> EvaluationCounts:
    """A site's own counts, for the federation's total or for the site's own report."""
    model = replace(loaded.model, fusion=query.fusion)
    outputs = MemberOutputs(model, loaded.rows.test) if query.split == Split.TEST else loaded.validation
    examples = outputs.examples
    predictions = outputs.predictions(outputs.fused(query.fusion), query.fusion, query.alert_thresholds)

    importance = NO_IMPORTANCE
    if query.importance_columns:
        importance = column_importance(model, examples, predictions.log_probs, loaded.rows.random("importance"))
    errors = NO_FORECASTS
    if query.forecaster in model.ensemble.networks:
        errors = forecast_errors(model.ensemble.networks[query.forecaster], examples.rows)

    class_count = len(model.classes)
    member_confusions = [outputs.confusion(log_probs) for log_probs in outputs.log_probs]
    member_histograms = [_histogram_pair(attack_log_odds(each), outputs.is_attack) for each in outputs.log_probs]
    anomaly_histograms = [_histogram_pair(scores, outputs.is_attack) for scores in outputs.anomalies]
    return EvaluationCounts(
        confusion=outputs.confusion(predictions.log_probs),
        member_confusions=np.reshape(member_confusions, (-1, class_count, class_count)),
        histograms=_histogram_pair(predictions.alert_logit, outputs.is_attack),
        member_histograms=np.reshape(member_histograms, (-1, *HISTOGRAM_PAIR)),
        anomaly_histograms=np.reshape(anomaly_histograms, (-1, *HISTOGRAM_PAIR)),
        alarms=np.bincount(examples.classes[predictions.alerts], minlength=class_count),
        importance=importance.by_column,
        importance_rows=importance.rows,
        forecast_errors=errors.of_forecast,
        repeat_errors=errors.of_repeating,
        forecast_rows=errors.rows,
    )


def _histogram_pair(scores: FloatArray, is_attack: BoolArray) -> IntArray:
    return np.array([score_histogram(scores[~is_attack]), score_histogram(scores[is_attack])])

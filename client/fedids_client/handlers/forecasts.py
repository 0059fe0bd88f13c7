"""How well a member forecasts each host's next records."""

import numpy as np

from fedids.evaluation.results import Evaluation
from fedids.features.schema import HORIZON, BinnedBatch
from fedids.model import Model
from fedids.model.onnx_network import Network
from fedids.records import Records
from fedids.types import Array
from fedids_client.data.splits import SiteRows

_MAX_ROWS = 20_000
_EXAMPLE_ROWS = 60


def squared_errors(network: Network, rows: BinnedBatch) -> Array:
    """The summed errors of the forecast and of repeating the last record, by step, and then the count of rows."""
    rows = rows.take(np.flatnonzero(rows.past.present[:, -HORIZON])[:_MAX_ROWS] if rows.past else slice(0))
    windows = rows.windows()
    guesses = _forecast(network, rows), windows[:, -HORIZON - 1 : -HORIZON]
    errors = [((guess - windows[:, -HORIZON:]) ** 2).mean(axis=2).sum(axis=0) for guess in guesses]
    return np.concatenate([*errors, [len(rows)]])


def with_example(evaluation: Evaluation, model: Model, site: SiteRows, records: Records) -> Evaluation:
    """Adds the busiest host's last records to a forecast's figures, in the column of numbers that varies most there."""
    if (forecast := evaluation.forecast) is None or (hosts := records.inputs.hosts) is None:
        return evaluation
    network, rows = model.ensemble.networks[forecast.member], site.everything.rows
    distinct, counts = np.unique(hosts, return_counts=True)
    rows = rows.take(np.flatnonzero(hosts == distinct[counts.argmax()])[-_EXAMPLE_ROWS:])
    columns = [rows.feature_schema.columns[position] for position in rows.feature_schema.input_columns]
    actual = rows.dense()
    at = int(np.argmax(actual.std(axis=0) * [column.kind == "number" for column in columns]))
    # A window's forecast for step h is of the record that lies HORIZON - h before its last.
    ahead, count = _forecast(network, rows)[:, :, at], len(rows) - HORIZON + 1
    forecasts = [ahead[HORIZON - 1 - step :, step][:count].tolist() for step in range(HORIZON)]
    example = {"column": columns[at].name, "actual": actual[:count, at].tolist(), "forecasts": forecasts}
    return evaluation.model_copy(update={"forecast": forecast.model_copy(update=example)})


def _forecast(network: Network, rows: BinnedBatch) -> Array:
    inputs = len(rows.feature_schema.input_columns)
    return network.embed(rows)[:, -HORIZON * inputs :].reshape(len(rows), HORIZON, inputs)

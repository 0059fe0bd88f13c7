"""Turns scored records into alarms, each with the class and severity by which it is correlated.

`detect`, `calibrate` and a site's acceptance test of a new model all come through here, so they count incidents alike.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedids.model import Model
from fedids.model.predictions import UNKNOWN, Predictions
from fedids.model.thresholds import AlertThresholds
from fedids.types import BoolArray, FloatArray, IntArray
from fedids_detect.alerts.allowlist import Allowlist
from fedids_detect.incidents.alarm import ALARM_FIELDS, Alarm, Severity
from fedids_detect.incidents.community_id import MAX_PORT, PORT_PROTOCOLS
from fedids_detect.incidents.correlation import Correlator

FLOW_COLUMNS = ("protocol", "ip_bytes_sent", "ip_bytes_back")
_SURE_PROB = 0.99
_FAR_BEYOND_THRESHOLD = 1.5  # In the logarithm of the anomaly members' error.
_MAX_PROTOCOL_CHARACTERS = 20


def summarise(flows: pa.Table, predictions: Predictions, times_s: FloatArray, hours: IntArray) -> pa.Table:
    """Reduce records to a summary table, which holds all that decides their incidents at any threshold.

    Args:
        flows: The records' `source`, `destination` and `destination_port`, and for real flows also `FLOW_COLUMNS`.
        predictions: The model's predictions for them.
        times_s: (records,) The Unix times at which they ended.
        hours: (records,) Their stream hours.
    """
    ports = flows["destination_port"].to_numpy()
    has_port = (ports >= 0) & (ports <= MAX_PORT)
    if "protocol" in flows.column_names:
        protocols = pc.utf8_slice_codeunits(pc.fill_null(flows["protocol"], ""), 0, _MAX_PROTOCOL_CHARACTERS)
        has_port &= pc.is_in(protocols, pa.array(PORT_PROTOCOLS)).to_numpy()
        ip_bytes = flows["ip_bytes_sent"].to_numpy() + flows["ip_bytes_back"].to_numpy()
    else:
        protocols = pa.repeat("", len(flows))
        ip_bytes = np.zeros(len(flows))

    attack_log_probs = predictions.log_probs[:, 1:]  # Class 0 is benign.
    return pa.table(
        {
            "source": flows["source"],
            "destination": flows["destination"],
            "destination_port": np.where(has_port, np.floor(ports), np.nan),
            "protocol": protocols,
            "ip_bytes": ip_bytes,
            "time_s": times_s,
            "hour": hours,
            "log_odds": predictions.log_odds,
            "anomaly": predictions.anomaly,
            "attack": attack_log_probs.argmax(axis=1) + 1,
            "attack_log_prob": attack_log_probs.max(axis=1),
        }
    )


def predictions_at(summary: pa.Table, thresholds: AlertThresholds) -> Predictions:
    """A summary table's scores as predictions at these thresholds. They have no class probabilities."""
    no_log_probs = np.zeros((len(summary), 0))
    return Predictions(no_log_probs, summary["log_odds"].to_numpy(), summary["anomaly"].to_numpy(), thresholds)


@dataclass(frozen=True)
class Alarms:
    """The rows of a summary table that are above the threshold, and not on the allowlist.

    Attributes:
        rows: (alarms,) Their positions in that table.
        table: Those rows, with the further columns `class`, `severity`, `kind` and `port`.
    """

    rows: IntArray
    table: pa.Table

    def __iter__(self) -> Iterator[Alarm]:
        # By way of NumPy, which is several times as fast as `to_pylist`.
        columns = [self.table[name].to_numpy().tolist() for name in ALARM_FIELDS]
        return zip(*columns, strict=True)


def find_alarms(
    summary: pa.Table, model: Model, thresholds: AlertThresholds, allowlist: Allowlist | None = None
) -> Alarms:
    """The alarms among any rows of a summary table."""
    above = np.flatnonzero(predictions_at(summary, thresholds).alerts)
    alarms = classify_alarms(summary.take(above), model, thresholds, allowlist)
    return Alarms(above[alarms.rows], alarms.table)


def classify_alarms(above: pa.Table, model: Model, thresholds: AlertThresholds, allowlist: Allowlist | None) -> Alarms:
    """As `find_alarms`, for rows of a summary table that are all known to be above the threshold."""
    predictions = predictions_at(above, thresholds)
    is_classified = predictions.log_odds > thresholds.log_odds  # Otherwise only the anomaly members object.
    class_names = pa.array([*model.classes, UNKNOWN])
    classes = class_names.take(np.where(is_classified, above["attack"], len(model.classes)))
    severities = _severities(predictions, above["attack_log_prob"].to_numpy(), is_classified, model)
    ports = pa.array(above["destination_port"].to_numpy(), from_pandas=True).cast(pa.int32())

    table = above.append_column("class", classes)
    table = table.append_column("severity", pa.array(severities))
    table = table.append_column("kind", pc.binary_join_element_wise(above["protocol"], classes, " "))
    table = table.append_column("port", pc.fill_null(ports.cast(pa.string()), ""))
    if allowlist is None:
        return Alarms(np.arange(len(table)), table)
    is_reported = ~allowlist.allows(table, table["class"])
    return Alarms(np.flatnonzero(is_reported), table.filter(is_reported))


def incident_starts_s(batches: Iterable[Alarms]) -> Iterator[float]:
    """The Unix time at which each incident begins that a detector would make of these alarms."""
    correlator = Correlator()
    for alarms in batches:
        for alarm in alarms:
            incident = correlator.add(alarm)
            if incident.flows == 1:
                yield incident.first_s


def highest_severity(model: Model) -> Severity:
    """The most serious that this model's alarms can be."""
    return Severity.HIGH if model.ensemble.classifiers else Severity.MEDIUM


def _severities(
    predictions: Predictions, attack_log_probs: FloatArray, is_classified: BoolArray, model: Model
) -> IntArray:
    """High where the class is sure, and medium where an attack is likelier than not or a record is very anomalous."""
    is_very_anomalous = predictions.alert_logit > predictions.alert_thresholds.log_odds + _FAR_BEYOND_THRESHOLD
    if not model.ensemble.classifiers:
        return np.where(is_very_anomalous, Severity.MEDIUM, Severity.LOW)
    is_sure = is_classified & (attack_log_probs >= np.log(_SURE_PROB))
    is_likely = np.where(is_classified, predictions.log_odds > 0, is_very_anomalous)
    return np.select([is_sure, is_likely], [Severity.HIGH, Severity.MEDIUM], Severity.LOW)

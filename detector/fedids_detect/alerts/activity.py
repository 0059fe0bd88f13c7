"""From scored records to the alarming ones, in the form that `Incidents` groups.

`detect`, `calibrate` and a site's test of a new model all come through here, so they count incidents alike.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedids.model import Model
from fedids.model.model import UNKNOWN, Predictions
from fedids.model.thresholds import AlertThresholds
from fedids.types import Array
from fedids_detect.alerts.allowlist import Allowlist
from fedids_detect.incidents.community_id import WITH_PORTS
from fedids_detect.incidents.correlation import Incidents
from fedids_detect.incidents.groupings import Record

FLOW_COLUMNS = ("protocol", "ip_bytes_sent", "ip_bytes_back")
_SURE = 0.99
_FAR_BEYOND = 1.5  # The threshold, in the logarithm of the anomaly members' error.
_LONGEST_PROTOCOL = 20
_IN_A_RECORD = ("kind", "source", "destination", "port", "time_s", "hour", "severity", "ip_bytes")


def activity(parties: pa.Table, predictions: Predictions, times_s: Array, hours: Array) -> pa.Table:
    """What decides some records' incidents, at any threshold.

    `parties` has `source`, `destination` and `destination_port`, and for flows also `FLOW_COLUMNS`.
    """
    ports = parties["destination_port"].to_numpy()
    has_port = (ports >= 0) & (ports <= 65535)
    if "protocol" in parties.column_names:
        protocols = pc.utf8_slice_codeunits(pc.fill_null(parties["protocol"], ""), 0, _LONGEST_PROTOCOL)
        has_port &= pc.is_in(protocols, pa.array(WITH_PORTS)).to_numpy()
        ip_bytes = parties["ip_bytes_sent"].to_numpy() + parties["ip_bytes_back"].to_numpy()
    else:
        protocols = pa.repeat("", len(parties))
        ip_bytes = np.zeros(len(parties))
    return pa.table(
        {
            "source": parties["source"],
            "destination": parties["destination"],
            "destination_port": np.where(has_port, np.floor(ports), np.nan),
            "protocol": protocols,
            "ip_bytes": ip_bytes,
            "time_s": times_s,
            "hour": hours,
            "log_odds": predictions.log_odds,
            "anomaly": predictions.anomaly,
            "attack": predictions.log_probs[:, 1:].argmax(axis=1) + 1,
            "attack_log_prob": predictions.log_probs[:, 1:].max(axis=1),
        }
    )


def passes(table: pa.Table, alert_thresholds: AlertThresholds) -> Array:
    """Which rows of an activity table are above the threshold."""
    return np.asarray(
        alert_thresholds.scores(table["log_odds"].to_numpy(), table["anomaly"].to_numpy()) > alert_thresholds.threshold
    )


@dataclass(frozen=True)
class Alarming:
    """The rows of an activity table that are above the threshold, and not on the allowlist."""

    rows: Array
    table: pa.Table  # With their `class`, `severity` and `kind` too, and their `port` as text, which may be empty.

    @classmethod
    def of(
        cls, table: pa.Table, model: Model, alert_thresholds: AlertThresholds, allowlist: Allowlist | None = None
    ) -> "Alarming":
        rows = np.flatnonzero(passes(table, alert_thresholds))
        table = table.take(rows)
        is_named = table["log_odds"].to_numpy() > alert_thresholds.log_odds
        names = pa.array([*model.classes, UNKNOWN]).take(np.where(is_named, table["attack"], len(model.classes)))
        ports = pa.array(table["destination_port"].to_numpy(), from_pandas=True).cast(pa.int32())
        table = table.append_column("class", names)
        table = table.append_column("severity", pa.array(_severities(table, model, alert_thresholds)))
        table = table.append_column("kind", pc.binary_join_element_wise(table["protocol"], names, " "))
        table = table.append_column("port", pc.fill_null(ports.cast(pa.string()), ""))
        if allowlist is None:
            return cls(rows, table)
        is_heard = ~allowlist.allows(table, table["class"])
        return cls(rows[is_heard], table.filter(is_heard))

    def records(self) -> Iterator[Record]:
        # By way of NumPy, which is several times as fast as `to_pylist`.
        return zip(*(self.table[name].to_numpy().tolist() for name in _IN_A_RECORD), strict=True)


def incident_times_s(batches: Iterable[Alarming]) -> Iterator[float]:
    """When each of the incidents begins that a detector would make of these records."""
    incidents = Incidents()
    for alarming in batches:
        for record in alarming.records():
            incident = incidents.add(record)
            if incident.flows == 1:
                yield incident.first_s


def _severities(table: pa.Table, model: Model, alert_thresholds: AlertThresholds) -> Array:
    """1 where the class is sure, 2 where an attack is likelier than not or a record is very strange, and else 3."""
    log_odds = table["log_odds"].to_numpy()
    is_very_anomalous = (
        alert_thresholds.alert_logit(log_odds, table["anomaly"].to_numpy()) > alert_thresholds.log_odds + _FAR_BEYOND
    )
    if not model.ensemble.classifiers:
        return np.where(is_very_anomalous, 2, 3)
    is_named = log_odds > alert_thresholds.log_odds
    is_sure = is_named & (table["attack_log_prob"].to_numpy() >= np.log(_SURE))
    is_likely = np.where(is_named, log_odds > 0, is_very_anomalous)
    return np.select([is_sure, is_likely], [1, 2], 3)

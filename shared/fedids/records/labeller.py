"""Rows' labels, from whichever sources a site has."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from fedids.choices import Choices
from fedids.errors import InputError
from fedids.features.input_spec import InputSpec
from fedids.flows.sensors import ARGUS, recognise
from fedids.parsing import cells, times
from fedids.readers.formats.header import find_column
from fedids.records import known_datasets
from fedids.records.labels.class_names import BENIGN
from fedids.records.labels.incident_list import IncidentList
from fedids.records.labels.labels import USUAL_BENIGN, ZEEK_DETAIL_COLUMNS, Labels, argus_labels, zeek_labels
from fedids.records.labels.placeholders import Placeholders
from fedids.records.labels.suricata_alerts import SuricataAlerts

_USUAL_LABELS = (
    *("attack_cat", "attack_type", "label", "class", "attack", "target"),
    *("attacktype", "attack_label", "normal_attack", "att_flag"),
)


class Labeller:
    """A label column, then Suricata's alerts, then a list of incidents. Each overrides those before it."""

    def __init__(self, choices: Choices, eve_logs: Sequence[Path] = ()) -> None:
        """`eve_logs` label themselves, unless the choices name another source or none."""
        self._choices = choices
        is_open = not (choices.label or choices.incidents or choices.unlabelled)
        alert_files = choices.alerts or (eve_logs if is_open else ())
        self._alerts = SuricataAlerts(alert_files) if alert_files else None
        self._incidents = IncidentList(choices.incidents) if choices.incidents else None
        self._placeholders = Placeholders(choices.class_names)
        # A log without a single alert is no evidence that its flows are benign.
        self.has_lists = bool(choices.alerts or choices.incidents or (self._alerts and self._alerts.count))

    def column(self, table: pa.Table) -> str | None:
        if self._choices.label:
            return find_column(self._choices.label, "--label", table)
        if known := known_datasets.recognise(table.column_names):
            return known.label
        # `Attack Type` is `attack_type`. An exact name comes last, and so wins.
        names = {re.sub("[ /-]", "_", name): name for name in sorted(table.column_names)}
        return next((names[usual] for usual in _USUAL_LABELS if usual in names), None)

    def labels(self, table: pa.Table, input_spec: InputSpec, record: pa.Table | None = None) -> Labels:
        """`record` holds the table's flows."""
        choices, known = self._choices, known_datasets.recognise(table.column_names)
        name = None if choices.unlabelled else self.column(table)
        column = (
            self._written(table, name, input_spec) if name else pa.chunked_array([pa.nulls(len(table), pa.string())])
        )
        benign = choices.benign or (*USUAL_BENIGN, *([known.benign] if known else []))
        blank = known.benign if known and known.blank_is_benign and name == known.label else ""
        column = self._placeholders.replace(column, name or "", benign, blank)
        if self.has_lists:
            column = self._overridden(column, table, input_spec, record)
        rest = BENIGN if self.has_lists and not choices.unlabelled else ""
        return Labels.read(column, (*benign, BENIGN), rest, choices.class_names)

    def notes(self) -> list[str]:
        notes = self._placeholders.notes()
        rest = "The rest have no label." if self._choices.unlabelled else "Rows without a label count as benign."
        must_match = not self._choices.incidents_have_matched
        if self._alerts and self.has_lists:
            if self._choices.alerts and not self._alerts.matched and must_match:
                raise InputError(f"none of Suricata's {self._alerts.count:,} alerts matches a flow")
            notes.append(f"Suricata's alerts label {self._alerts.matched:,} flows. {rest}")
        if incidents := self._incidents:
            if not incidents.is_matched.any() and must_match:
                raise InputError(f"no incident in {incidents.path} matches a row; check its hosts and its time zone")
            notes.append(f"{incidents.is_matched.sum()} of {len(incidents.is_matched)} incidents match rows. {rest}")
        return notes

    def _written(self, table: pa.Table, name: str, input_spec: InputSpec) -> pa.ChunkedArray:
        if name == "label" and recognise(table.column_names) is ARGUS:
            return argus_labels(table[name])
        if input_spec.kind == "flows" and "label" in table.column_names and name in ("label", *ZEEK_DETAIL_COLUMNS):
            return zeek_labels(table, with_detail=name != "label" or not self._choices.label)
        return table[name]

    def _overridden(
        self, column: pa.ChunkedArray, table: pa.Table, input_spec: InputSpec, record: pa.Table | None
    ) -> pa.ChunkedArray:
        written = cells.spellings(column)
        classes = np.array(written.values, object)[written.index]
        if record is not None:
            hosts, times_s = [record["source"], record["destination"]], record["start_s"].to_numpy()
            if self._alerts:
                self._alerts.label(classes, record)
        elif input_spec.time and input_spec.entity and not self._alerts:
            hosts, times_s = [table[input_spec.entity]], times.to_unix_seconds(table[input_spec.time], input_spec.time)
        else:
            raise InputError(
                "Suricata's alerts label only flows, and incidents flows or a table with --time and --entity"
            )
        if self._incidents and not np.isnan(times_s).all():
            self._incidents.label(classes, [cells.spellings(column) for column in hosts], times_s)
        return pa.chunked_array([pa.array(classes, pa.string())])

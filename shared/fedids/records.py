"""A labelled file, understood: which column is the label, which may be features, and why the rest may not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from fedids import datasets, flows
from fedids.base import Array
from fedids.cells import plain
from fedids.errors import InputError, listed, naming
from fedids.labels import USUAL_BENIGN, ZEEK_DETAIL_COLUMNS, Labels, zeek_labels
from fedids.limits import MAX_NAME_BYTES
from fedids.readers import read_table
from fedids.unfit_names import reason_by_name
from fedids.view import Extractor, Inputs, View, joined

NOT_IN_FLOW_RECORD = "not part of the flow record"
_USUAL_LABELS = ("attack_cat", "attack_type", "label", "class", "attack", "target")
_SHUFFLED_SHARE = 0.42  # A sensor writes up to 30% of flows out of order, and a shuffle gives 50%.
_BATCH_ROWS = 1 << 16


@dataclass(frozen=True)
class Choices:
    """What the user says about a file. Whatever is left open is worked out from its header."""

    label: str | None = None
    benign: Sequence[str] = ()
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    time: str | None = None
    entity: str | None = None
    only: Sequence[str] = ()  # If there are any, no other column may be a feature.
    class_names: Mapping[str, str] = field(default_factory=dict)  # The file's name for a class: the federation's.


@dataclass(frozen=True)
class Records:
    source: str
    format: str
    view: View
    inputs: Inputs  # Only the columns that may become features.
    label_column: str | None
    labels: Labels
    left_out: dict[str, str] = field(default_factory=dict)  # Column: reason.
    kept: frozenset[str] = frozenset()  # Columns that the survey must not leave out.
    vetted: bool = False  # Flows and known datasets have no leaky columns left for the survey to find.
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.labels.index)

    def take(self, rows: Array) -> Self:
        return replace(self, inputs=self.inputs.take(rows), labels=self.labels.take(rows))


def read_records(path: Path, choices: Choices) -> tuple[Records, pa.Table]:
    """The file's records, and its own columns in the same order of rows."""
    with naming(path):
        table = read_table(path)
        about = table.schema.metadata
        known = datasets.recognise(table.column_names)
        view = _view(table, choices, known)
        label_column, labels = _labels(table, choices, known, view)
        if b"open_ended" in about and labels.last_is_clipped():
            raise InputError("it is cut off in the middle of its last row's label")
        if (order := view.time_order(table)) is not None:
            table, labels = table.take(order), labels.take(order)
        inputs, notes = _inputs(table, view)
        kept = frozenset(_column(name, "--keep", inputs.columns) for name in choices.keep)
        left_out = _left_out(table, inputs.columns, choices, known, view, label_column)
        usable = sorted(set(inputs.columns.column_names) - set(left_out))
        if long := [name for name in usable if len(name.encode()) > MAX_NAME_BYTES]:
            raise InputError(f"a column name is over {MAX_NAME_BYTES} bytes long: {listed(long)}")

    if torn := int(about.get(b"torn", 0)):
        notes.append(f"{path}: {torn:,} torn lines were skipped.")
    if label_column and (unlabelled := int((labels.index < 0).sum())):
        notes.append(f"{path}: {unlabelled:,} rows have no label, and are neither learned nor tested.")
    form = about[b"format"].decode() + (f", {known.name}" if known else ", flows" if view.kind == "flows" else "")
    inputs = replace(inputs, columns=inputs.columns.select(usable))
    vetted = view.kind == "flows" or known is not None
    return Records(str(path), form, view, inputs, label_column, labels, left_out, kept, vetted, tuple(notes)), table


def read_labelled(path: Path, choices: Choices) -> tuple[Records, pa.Table]:
    records, table = read_records(path, choices)
    if records.label_column is None:
        raise InputError(
            f"{path}: it has no label column; name it with --label (it has {listed(table.column_names, 50)})"
        )
    if not records.labels.distinct:
        raise InputError(f"{path}: its label column {records.label_column!r} is empty")
    return records, table


def _column(name: str, option: str, *tables: pa.Table) -> str:
    there = [column for table in tables for column in table.column_names]
    if plain(name) not in there:
        raise InputError(f"it has no column {name!r} for {option}; its columns are {listed(dict.fromkeys(there), 50)}")
    return plain(name)


def _view(table: pa.Table, choices: Choices, known: datasets.KnownDataset | None) -> View:
    if flows.is_zeek_conn(table.column_names) and not (choices.time or choices.entity):
        return View(kind="flows")
    time = _column(choices.time, "--time", table) if choices.time else known.time if known else None
    entity = _column(choices.entity, "--entity", table) if choices.entity else known.entity if known else None
    if entity and not time:
        raise InputError("--entity needs --time, because the order of a table's rows is not time")
    return View(time=time, entity=entity)


def _labels(
    table: pa.Table, choices: Choices, known: datasets.KnownDataset | None, view: View
) -> tuple[str | None, Labels]:
    if choices.label:
        name: str | None = _column(choices.label, "--label", table)
    else:
        name = known.label if known else next((name for name in _USUAL_LABELS if name in table.column_names), None)
    if name is None:
        return None, Labels([], np.full(len(table), -1))
    column = table[name]
    if view.kind == "flows" and "label" in table.column_names and name in ("label", *ZEEK_DETAIL_COLUMNS):
        column = zeek_labels(table, with_detail=name != "label" or not choices.label)
    benign = choices.benign or (*USUAL_BENIGN, *([known.benign] if known else []))
    blank = known.benign if known and known.blank_is_benign and name == known.label else ""
    return name, Labels.read(column, benign, blank, choices.class_names)


def _inputs(table: pa.Table, view: View) -> tuple[Inputs, list[str]]:
    extractor = Extractor(view)
    inputs = joined([extractor.inputs(table.slice(start, _BATCH_ROWS)) for start in range(0, len(table), _BATCH_ROWS)])
    if view.kind != "flows" or not _is_shuffled(inputs.times_s):
        return inputs, []
    own = flows.from_zeek(table.slice(0, 1)).features()
    columns = {
        name: inputs.columns[name] if name in own else pa.nulls(len(table), inputs.columns[name].type)
        for name in inputs.columns.column_names
    }
    return Inputs(pa.table(columns)), ["Some flows are shuffled, so they have no history."]


def _is_shuffled(times_s: Array | None) -> bool:
    return times_s is not None and len(times_s) >= 200 and bool(np.mean(np.diff(times_s) < 0) > _SHUFFLED_SHARE)


def _left_out(
    table: pa.Table,
    features: pa.Table,
    choices: Choices,
    known: datasets.KnownDataset | None,
    view: View,
    label_column: str | None,
) -> dict[str, str]:
    reasons = {}
    for name in table.column_names:
        if reason := reason_by_name(name):
            reasons[name] = reason
        elif view.kind == "flows" and name not in (*flows.ZEEK_REQUIRED, *features.column_names):
            reasons[name] = NOT_IN_FLOW_RECORD
    if known:
        reasons |= {known.label: datasets.LABEL} | known.reasons()
    reasons |= {name: why for name, why in ((view.time, datasets.TIME), (view.entity, "the entity")) if name}
    for name in map(plain, choices.keep):
        if reasons.pop(name, None) == datasets.ADDRESS:
            raise InputError(f"--keep {name}: an address is never a feature")
    for name in choices.drop:
        if _column(name, "--drop", table, features) not in (*features.column_names, *reasons):
            raise InputError(f"--drop {name}: for flows, name a feature: {listed(features.column_names, 50)}")
        reasons[plain(name)] = "dropped on request"
    if allowed := {_column(name, "only", features) for name in choices.only}:
        reasons = dict.fromkeys(sorted(set(features.column_names) - allowed), "not among those allowed") | reasons
    if label_column:
        reasons[label_column] = "the label"
    return {name: why for name, why in reasons.items() if name in (*table.column_names, *features.column_names)}

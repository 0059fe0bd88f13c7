"""Which of a file's columns may not become features, and why."""

import pyarrow as pa

from fedids import datasets
from fedids.cells import plain
from fedids.errors import InputError, listed
from fedids.readers.header import column_for
from fedids.records import NOT_IN_FLOW_RECORD, Choices
from fedids.sensor_columns import recognise
from fedids.unfit_names import reason_by_name
from fedids.view import View


def left_out(
    table: pa.Table, features: pa.Table, choices: Choices, view: View, label_column: str | None
) -> dict[str, str]:
    sensor = recognise(table.column_names) if view.kind == "flows" else None
    in_record = (*sensor.columns(table.column_names).values(), *features.column_names) if sensor else ()
    reasons = {}
    for name in table.column_names:
        if reason := reason_by_name(name):
            reasons[name] = reason
        elif sensor and name not in in_record:
            reasons[name] = NOT_IN_FLOW_RECORD
    reasons |= dict.fromkeys(datasets.kdd_difficulty(table.column_names), datasets.FROM_THE_LABEL)
    if not sensor and (known := datasets.recognise(table.column_names)):
        reasons |= {known.label: datasets.LABEL} | known.reasons()
    reasons |= {name: why for name, why in ((view.time, datasets.TIME), (view.entity, "the entity")) if name}
    for name in map(plain, choices.keep):
        if reasons.pop(name, None) == datasets.ADDRESS:
            raise InputError(f"--keep {name}: an address is never a feature")
    for name in map(plain, choices.text):
        if reason_by_name(name) == datasets.ADDRESS:
            raise InputError(f"--text {name}: an address is never a feature")
        reasons.pop(name, None)
    for name in choices.drop:
        if column_for(name, "--drop", table, features) not in (*features.column_names, *reasons):
            raise InputError(f"--drop {name}: for flows, name a feature: {listed(features.column_names, 50)}")
        reasons[plain(name)] = "dropped on request"
    if allowed := {column_for(name, "only", features) for name in choices.only}:
        reasons = dict.fromkeys(sorted(set(features.column_names) - allowed), "not among those allowed") | reasons
    if label_column:
        reasons[label_column] = "the label"
    return {name: why for name, why in reasons.items() if name in (*table.column_names, *features.column_names)}


def vetted(table: pa.Table, features: pa.Table, view: View) -> frozenset[str]:
    """Columns that cannot leak: those that fedids works out itself, and a recognised dataset's own features."""
    if view.kind == "flows":
        return frozenset(features.column_names)
    known = datasets.recognise(table.column_names)
    worked_out = set(features.column_names) - set(table.column_names)
    return frozenset([*worked_out, *(known.features.split() if known else ())])

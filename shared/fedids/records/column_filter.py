"""Which of a file's columns may not become features, and why."""

import pyarrow as pa

from fedids.choices import Choices
from fedids.errors import InputError, listed
from fedids.features.input_spec import InputSpec
from fedids.flows.sensors import recognise
from fedids.parsing.cells import normalise_text
from fedids.readers.formats.header import find_column
from fedids.records import known_datasets
from fedids.records.column_names import reason_by_name
from fedids.records.records import NOT_IN_FLOW_RECORD


def left_out(
    table: pa.Table, features: pa.Table, choices: Choices, input_spec: InputSpec, label_column: str | None
) -> dict[str, str]:
    sensor = recognise(table.column_names) if input_spec.kind == "flows" else None
    in_record = (*sensor.columns(table.column_names).values(), *features.column_names) if sensor else ()
    reasons = {}
    for name in table.column_names:
        if reason := reason_by_name(name):
            reasons[name] = reason
        elif sensor and name not in in_record:
            reasons[name] = NOT_IN_FLOW_RECORD
    reasons |= dict.fromkeys(known_datasets.kdd_difficulty(table.column_names), known_datasets.FROM_THE_LABEL)
    if not sensor and (known := known_datasets.recognise(table.column_names)):
        reasons |= {known.label: known_datasets.LABEL} | known.reasons()
    reasons |= {
        name: why for name, why in ((input_spec.time, known_datasets.TIME), (input_spec.entity, "the entity")) if name
    }
    for name in map(normalise_text, choices.keep):
        if reasons.pop(name, None) == known_datasets.ADDRESS:
            raise InputError(f"--keep {name}: an address is never a feature")
    for name in map(normalise_text, choices.text):
        if reason_by_name(name) == known_datasets.ADDRESS:
            raise InputError(f"--text {name}: an address is never a feature")
        reasons.pop(name, None)
    for name in choices.drop:
        if find_column(name, "--drop", table, features) not in (*features.column_names, *reasons):
            raise InputError(f"--drop {name}: for flows, name a feature: {listed(features.column_names, 50)}")
        reasons[normalise_text(name)] = "dropped on request"
    if allowed := {find_column(name, "only", features) for name in choices.only}:
        reasons = dict.fromkeys(sorted(set(features.column_names) - allowed), "not among those allowed") | reasons
    if label_column:
        reasons[label_column] = "the label"
    return {name: why for name, why in reasons.items() if name in (*table.column_names, *features.column_names)}


def vetted(table: pa.Table, features: pa.Table, input_spec: InputSpec) -> frozenset[str]:
    """Columns that cannot leak: those that fedids works out itself, and a recognised dataset's own features."""
    if input_spec.kind == "flows":
        return frozenset(features.column_names)
    known = known_datasets.recognise(table.column_names)
    worked_out = set(features.column_names) - set(table.column_names)
    return frozenset([*worked_out, *(known.features.split() if known else ())])

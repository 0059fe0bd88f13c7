"""Deciding which of a file's columns may not become features, and why.

In this module, `table` is the file's own columns, and `features` is what was extracted from them. For a table, that is
its own columns and some more. For flows, it is only what fedids computes from the flow record.
"""

import pyarrow as pa

from fedids.choices import Choices
from fedids.errors import InputError, listed
from fedids.features.input_spec import InputSpec
from fedids.flows.sensors import recognise
from fedids.parsing.cells import normalise_text
from fedids.readers.formats.header import MAX_LISTED_COLUMNS, find_column
from fedids.records import known_datasets
from fedids.records.column_names import exclusion_by_name
from fedids.records.exclusion import Exclusion


def excluded_columns(
    table: pa.Table, features: pa.Table, choices: Choices, input_spec: InputSpec, label_column: str | None
) -> dict[str, Exclusion]:
    """The columns of either table that are no features, each with its reason.

    Raises:
        InputError: The choices name a column that is not there, or would make an address a feature.
    """
    exclusions = _default_exclusions(table, features, input_spec)
    _readmit_chosen(exclusions, choices)

    for name in choices.drop:
        column = find_column(name, "--drop", table, features)
        if column not in features.column_names and column not in exclusions:
            feature_names = listed(features.column_names, MAX_LISTED_COLUMNS)
            raise InputError(f"--drop {name}: for flows, name a feature: {feature_names}")
        exclusions[column] = Exclusion.DROPPED
    if choices.only:
        allowed = {find_column(name, "only", features) for name in choices.only}
        others = sorted(set(features.column_names) - allowed)
        exclusions = dict.fromkeys(others, Exclusion.NOT_ALLOWED) | exclusions
    if label_column:
        exclusions[label_column] = Exclusion.LABEL
    if choices.group_by in features.column_names and choices.group_by not in map(normalise_text, choices.keep):
        exclusions.setdefault(choices.group_by, Exclusion.PARTITION)

    present = {*table.column_names, *features.column_names}
    return {name: exclusion for name, exclusion in exclusions.items() if name in present}


def vetted_columns(table: pa.Table, features: pa.Table, input_spec: InputSpec) -> frozenset[str]:
    """Columns that cannot leak the label: those that fedids computes itself, and a known dataset's own features."""
    if input_spec.kind == "flows":
        return frozenset(features.column_names)
    computed = frozenset(features.column_names) - set(table.column_names)
    dataset = known_datasets.recognise(table.column_names)
    return computed | dataset.features if dataset else computed


def _default_exclusions(table: pa.Table, features: pa.Table, input_spec: InputSpec) -> dict[str, Exclusion]:
    """What the header alone shows. It may name columns that are not there."""
    columns = table.column_names
    sensor = recognise(columns) if input_spec.kind == "flows" else None
    used = {*sensor.columns(columns).values(), *features.column_names} if sensor else set(columns)

    exclusions = {}
    for name in columns:
        if exclusion := exclusion_by_name(name):
            exclusions[name] = exclusion
        elif name not in used:
            exclusions[name] = Exclusion.NOT_IN_FLOW_RECORD
    exclusions |= dict.fromkeys(known_datasets.kdd_difficulty_columns(columns), Exclusion.FROM_THE_LABEL)

    dataset = known_datasets.recognise(columns)
    if dataset and not sensor:
        exclusions[dataset.label] = Exclusion.OTHER_LABEL
        exclusions |= dataset.exclusions()
    if input_spec.time:
        exclusions[input_spec.time] = Exclusion.TIME
    if input_spec.entity:
        exclusions[input_spec.entity] = Exclusion.ENTITY
    return exclusions


def _readmit_chosen(exclusions: dict[str, Exclusion], choices: Choices) -> None:
    """Remove the columns that the user wants as features all the same."""
    for name in map(normalise_text, choices.keep):
        exclusion = exclusions.pop(name, None)
        if Exclusion.ADDRESS in (exclusion, exclusion_by_name(name)):  # An address may be excluded as the entity.
            raise InputError(f"--keep {name}: an address is never a feature")
    for name in map(normalise_text, choices.text):
        if exclusion_by_name(name) is Exclusion.ADDRESS:
            raise InputError(f"--text {name}: an address is never a feature")
        exclusions.pop(name, None)

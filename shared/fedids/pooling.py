"""Several files' records as one."""

from collections.abc import Sequence
from dataclasses import replace

from fedids.errors import InputError, listed
from fedids.labels import Labels
from fedids.records import Records
from fedids.view import joined


def check_alike(parts: Sequence[Records]) -> None:
    first = parts[0]
    for part in parts[1:]:
        if part.view != first.view:
            raise InputError(f"{part.source}: its columns make it another kind of input than {first.source}")
        wanted, there = (set(records.inputs.columns.column_names) for records in (first, part))
        differences = {"lacks": sorted(wanted - there), "also has": sorted(there - wanted)}
        if causes := [f"{verb} {listed(names)}" for verb, names in differences.items() if names]:
            raise InputError(
                f"{part.source}: its columns differ from those of {first.source}: it {' and '.join(causes)}"
            )


def pooled(parts: Sequence[Records]) -> Records:
    return replace(
        parts[0],
        source=", ".join(dict.fromkeys(part.source for part in parts)),
        inputs=joined([part.inputs for part in parts]),
        labels=Labels.joined([part.labels for part in parts]),
        notes=tuple(note for part in parts for note in part.notes),
    )

"""Several files' records as one."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from fedids.errors import InputError, listed
from fedids.features.batch import FeatureBatch
from fedids.records.labels.labels import Labels
from fedids.records.records import Records


def check_alike(parts: Sequence[Records]) -> None:
    first = parts[0]
    for part in parts[1:]:
        if part.input_spec != first.input_spec:
            raise InputError(f"{part.source}: its columns make it another kind of input than {first.source}")
        if causes := column_differences(first.inputs.columns.column_names, part.inputs.columns.column_names):
            raise InputError(
                f"{part.source}: its columns differ from those of {first.source}: it {' and '.join(causes)}"
            )


def column_differences(wanted: Collection[str], there: Collection[str]) -> list[str]:
    odd = {"lacks": set(wanted) - set(there), "also has": set(there) - set(wanted)}
    return [f"{verb} {listed(sorted(names))}" for verb, names in odd.items() if names]


def concat_records(parts: Sequence[Records]) -> Records:
    groups = [part.groups for part in parts if part.groups is not None]
    return replace(
        parts[0],
        source=", ".join(dict.fromkeys(part.source for part in parts)),
        inputs=FeatureBatch.concat([part.inputs for part in parts]),
        labels=Labels.concat([part.labels for part in parts]),
        is_unlabelled=np.concatenate([part.is_unlabelled for part in parts]),
        groups=np.concatenate(groups) if groups else None,
        group_names={key: name for part in parts for key, name in part.group_names.items()},
        is_sampled=any(part.is_sampled for part in parts),
        notes=tuple(note for part in parts for note in part.notes),
    )

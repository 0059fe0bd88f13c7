"""What a site's detector has stored, as rows for a training: analysts' verdicts, and its sample of recent records."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fedids.records import Records
from fedids.records.concat import concat_records
from fedids.records.labels.class_names import BENIGN
from fedids.records.labels.labels import Labels
from fedids.types import Array
from fedids_detect.alerts import triage, verdict_names
from fedids_detect.state import samples, store


def with_sample(records: Records, state: Path) -> Records:
    """With the sampled records that its files lack, as unlabelled ones. Traffic from MQTT is in no file."""
    parts = [records]
    stored = _store(state)
    for table in samples.recent(stored) if stored else ():
        parts += as_records(table, records, Labels([], np.full(len(table), -1)))
    both = concat_records(parts)
    if (keys := samples.record_keys(both.inputs)) is None:
        return both
    return both.take(np.flatnonzero((np.arange(len(both)) < len(records)) | ~np.isin(keys, keys[: len(records)])))


def with_verdicts(
    records: Records, state: Path, class_names: Mapping[str, str], benign: Collection[str] = ()
) -> tuple[Records, Array]:
    """The records with the marked ones among them, and which those are.

    A marked record that is in the site's files too takes its label there, where it has its true history.
    A verdict that names one of `benign`, or a benign class of the records, is benign.
    """
    benign = [BENIGN, *benign, *(label.spelling for label in records.labels.distinct if not label.is_attack)]
    parts = []
    stored = _store(state)
    for verdict, table in triage.verdicts(stored) if stored else ():
        labels = Labels.read(pa.chunked_array([[verdict] * len(table)], pa.string()), benign, "", class_names)
        parts += as_records(table, records, labels)
    if not parts:
        return records, np.zeros(len(records), bool)
    both, count = concat_records([records, *parts]), len(records)
    index, is_marked, is_new = both.labels.index.copy(), np.arange(len(both)) >= count, np.ones(len(both), bool)
    if (keys := samples.record_keys(both.inputs)) is not None:
        marked = pd.Series(np.arange(count, len(both)), keys[count:])
        twin = marked[~marked.index.duplicated(keep="last")].reindex(keys[:count], fill_value=-1).to_numpy()
        index[:count], is_marked[:count] = np.where(twin < 0, index[:count], index[twin]), twin >= 0
        is_new[count:] = ~np.isin(keys[count:], keys[:count])
    both = replace(both, labels=replace(both.labels, index=index), is_unlabelled=both.is_unlabelled & ~is_marked)
    return both.take(np.flatnonzero(is_new)), is_marked[is_new]


def withdrawn_classes(state: Path) -> list[str]:
    stored = _store(state)
    return verdict_names.withdrawn_classes(stored) if stored else []


def _store(state: Path) -> store.Store | None:
    return store.Store(state, read_only=True) if (state / store.NAME).exists() else None


def as_records(table: pa.Table, like: Records, labels: Labels) -> list[Records]:
    """None at all, if they were stored with other columns than the site now has."""
    names = like.inputs.columns.column_names
    inputs = samples.as_inputs(table).with_later_features(like.input_spec, like.inputs.columns.schema)
    if not set(names) <= set(inputs.columns.column_names):
        return []
    inputs = replace(inputs, columns=inputs.columns.select(names))
    return [replace(like, inputs=inputs, labels=labels, is_unlabelled=labels.index < 0, notes=())]

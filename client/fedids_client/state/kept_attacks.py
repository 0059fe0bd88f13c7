"""attacks.arrow: the latest labelled flows of each attack, kept so that a class outlives the logs that showed it."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from fedids.errors import InputError, error_context, listed
from fedids.records import Records
from fedids.records.concat import concat_records
from fedids.records.labels.labels import Labels, label_key
from fedids.storage.atomic import write_files
from fedids.types import Array
from fedids_client.state.analyst_labels import as_records
from fedids_detect.state import samples

NAME = "attacks.arrow"
MAX_ROWS = 2_000  # Of each class.
_FORMAT_VERSION = 1
_CLASS = "@class"
_EARLY_SHARE = 0.01  # So many flows may begin long before their log does, or have a wrong time.


def keep(folder: Path, records: Records, is_marked: Array) -> None:
    """`records` include those kept so far. Analysts' verdicts stay in the detector's store, and can change there."""
    inputs, classes = records.inputs, records.labels.classes()
    if records.input_spec.kind != "flows" or inputs.times_s is None or inputs.hosts is None:
        return
    in_order = np.argsort(inputs.times_s, kind="stable")
    in_order = in_order[(classes[in_order] > 0) & ~is_marked[in_order] & ~np.isnan(inputs.times_s[in_order])]
    latest = [in_order[classes[in_order] == each][-MAX_ROWS:] for each in np.unique(classes[in_order])]
    rows = np.concatenate([in_order[:0], *latest])
    names = pa.array([label.spelling for label in records.labels.distinct], pa.string())
    table = inputs.columns.take(rows).append_column(_CLASS, names.take(records.labels.index[rows]))
    table = table.append_column(samples.HOST, pa.array(inputs.hosts[rows]))
    _write(folder, table.append_column(samples.TIME, pa.array(inputs.times_s[rows])))


def forget(folder: Path, classes: Collection[str]) -> None:
    if (table := _read(folder)) is not None:
        _write(folder, table.filter(~_is_among(table, classes)))


def with_kept(records: Records, folder: Path, class_names: Mapping[str, str]) -> Records:
    """With the kept flows from before the site's logs begin. For any later time, the logs have the last word."""
    table, keys, times_s = _read(folder), samples.record_keys(records.inputs), records.inputs.times_s
    if table is None or keys is None or times_s is None or records.input_spec.kind != "flows":
        return records
    table = table.filter(table[samples.TIME].to_numpy() < np.nanquantile(times_s, _EARLY_SHARE))
    table = table.filter(
        ~_is_among(table, [label.spelling for label in records.labels.distinct if not label.is_attack])
    )
    if (kept_keys := samples.record_keys(samples.as_inputs(table))) is None:
        return records
    table = table.filter(~np.isin(kept_keys, keys))
    # Kept names have been mapped once already.
    renamed = {
        old: new for old, new in class_names.items() if label_key(old) not in map(label_key, class_names.values())
    }
    labels = Labels.read(table[_CLASS], (), "", renamed)
    if not len(table) or not (parts := as_records(table, records, labels)):
        return records
    names = listed(label.spelling for label in labels.distinct)
    note = f"{len(table):,} flows of {names} from earlier logs are kept in {NAME}, and count too."
    return replace(concat_records([records, *parts]), notes=(*records.notes, note))


def _is_among(table: pa.Table, classes: Collection[str]) -> Array:
    keys = set(map(label_key, classes))
    return np.array([label_key(name) in keys for name in table[_CLASS].to_pylist()], bool)


def _read(folder: Path) -> pa.Table | None:
    if not (folder / NAME).exists():
        return None
    with error_context(folder / NAME):
        try:
            table = samples.unpacked((folder / NAME).read_bytes())
            version = int(table.schema.metadata[b"format_version"])
        except (pa.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
            raise InputError("it is damaged or unreadable; restore it, or delete it") from error
        if version > _FORMAT_VERSION:
            raise InputError(f"it has format version {version}, and needs a newer release of fedids")
    return table


def _write(folder: Path, table: pa.Table) -> None:
    versioned = table.replace_schema_metadata({"format_version": str(_FORMAT_VERSION)})
    write_files(folder, {NAME: samples.as_bytes(versioned.combine_chunks())})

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
from fedids.storage.atomic import write_file
from fedids.storage.versioned_json import check_not_newer
from fedids.types import BoolArray
from fedids_client.state.analyst_labels import stored_records
from fedids_detect.state import samples

NAME = "attacks.arrow"
MAX_ROWS = 2_000  # Of each class.
_CLASS = "@class"
_FORMAT_VERSION = 1
# The logs are taken to begin at this quantile of their times: a few flows start long before, or have a wrong time.
_START_QUANTILE = 0.01


def save_latest(folder: Path, records: Records, is_marked: BoolArray) -> None:
    """Replace the kept flows with the latest of each attack in `records`.

    Args:
        folder: The site's folder.
        records: The site's records, the flows kept so far included.
        is_marked: (rows,) The rows that analysts labelled. They stay in the detector's store, and can change there.
    """
    inputs = records.inputs
    if records.input_spec.kind != "flows" or inputs.times_s is None or inputs.hosts is None:
        return
    classes = records.labels.classes()
    is_eligible = (classes > 0) & ~is_marked & ~np.isnan(inputs.times_s)
    by_time = np.argsort(inputs.times_s, kind="stable")
    eligible = by_time[is_eligible[by_time]]
    latest = [eligible[classes[eligible] == attack][-MAX_ROWS:] for attack in np.unique(classes[eligible])]
    rows = np.concatenate(latest) if latest else eligible

    spellings = pa.array([label.spelling for label in records.labels.distinct], pa.string())
    table = inputs.columns.take(rows)
    table = table.append_column(_CLASS, spellings.take(records.labels.index[rows]))
    table = table.append_column(samples.HOST, pa.array(inputs.hosts[rows]))
    table = table.append_column(samples.TIME, pa.array(inputs.times_s[rows]))
    _write(folder, table)


def forget(folder: Path, classes: Collection[str]) -> None:
    """Delete the kept flows of these classes."""
    table = _read(folder)
    if table is not None:
        _write(folder, _without_classes(table, classes))


def add_kept(records: Records, folder: Path, class_names: Mapping[str, str]) -> Records:
    """Append the kept flows from before the site's logs begin. For any later time, only the logs' labels count.

    Args:
        records: Those of the site's files.
        folder: The site's folder.
        class_names: The site's renaming of classes, from old name to new.
    """
    table = _read(folder)
    keys = samples.record_keys(records.inputs)
    times_s = records.inputs.times_s
    if table is None or keys is None or times_s is None or records.input_spec.kind != "flows":
        return records

    logs_start_s = np.nanquantile(times_s, _START_QUANTILE)
    table = table.filter(table[samples.TIME].to_numpy() < logs_start_s)
    now_benign = [label.spelling for label in records.labels.distinct if not label.is_attack]
    table = _without_classes(table, now_benign)
    kept_keys = samples.record_keys(samples.as_inputs(table))
    if kept_keys is None:
        return records
    table = table.filter(~np.isin(kept_keys, keys))

    # The kept names have been renamed once already, and must not be renamed a second time.
    new_keys = set(map(label_key, class_names.values()))
    renaming = {old: new for old, new in class_names.items() if label_key(old) not in new_keys}
    labels = Labels.read(table[_CLASS], (), "", renaming)
    kept = stored_records(table, records, labels) if len(table) else None
    if kept is None:
        return records
    names = listed(label.spelling for label in labels.distinct)
    note = f"{len(table):,} flows of {names} from earlier logs are kept in {NAME}, and count too."
    return replace(concat_records([records, kept]), notes=(*records.notes, note))


def _without_classes(table: pa.Table, classes: Collection[str]) -> pa.Table:
    keys = set(map(label_key, classes))
    is_kept = np.array([label_key(name) not in keys for name in table[_CLASS].to_pylist()], bool)
    return table.filter(is_kept)


def _read(folder: Path) -> pa.Table | None:
    path = folder / NAME
    if not path.exists():
        return None
    with error_context(path):
        try:
            table = samples.deserialise(path.read_bytes())
            format_version = int(table.schema.metadata[b"format_version"])
        except (pa.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
            raise InputError("it is damaged or unreadable; restore it, or delete it") from error
        check_not_newer(format_version, _FORMAT_VERSION)
    return table


def _write(folder: Path, table: pa.Table) -> None:
    table = table.replace_schema_metadata({"format_version": str(_FORMAT_VERSION)}).combine_chunks()
    write_file(folder / NAME, samples.serialise(table))

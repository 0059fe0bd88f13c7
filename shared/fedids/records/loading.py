"""From a site's files and folders to its records."""

import glob
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from fedids.choices import Choices
from fedids.errors import InputError, error_context, listed
from fedids.features.batch import FeatureBatch
from fedids.features.extractor import Extractor
from fedids.features.input_spec import InputSpec, require_columns
from fedids.features.versions import newest_version
from fedids.limits import MAX_NAME_BYTES
from fedids.parsing import cells
from fedids.readers import discovery
from fedids.readers.file_info import FileInfo
from fedids.readers.flow_file import FlowFile
from fedids.readers.formats.header import find_column
from fedids.readers.formats.jsonl import EVE, ZEEK_JSON
from fedids.readers.probing import FileProbe, probe
from fedids.readers.table_files import json_labels, read_table
from fedids.records import known_datasets
from fedids.records.column_filter import left_out, vetted
from fedids.records.concat import check_alike, concat_records
from fedids.records.labeller import Labeller
from fedids.records.labels.labels import Labels
from fedids.records.records import Records
from fedids.records.sampling import Sampler, rows_within

_BATCH_ROWS = 1 << 16


def read_records(paths: Path | Sequence[Path], choices: Choices, *, needs_labels: bool = False) -> Records:
    """Each path is a file, a folder or a pattern. Flows are sampled to fit in memory, and tables are read whole."""
    source = SiteFiles([paths] if isinstance(paths, Path) else paths, choices, needs_labels=needs_labels)
    if source.has_flows:
        sampler = Sampler(rows_within(choices.memory_mb))
        for part, _ in source.flow_batches():
            sampler.add(part, part.inputs.hosts if part.inputs.hosts is not None else np.zeros(len(part)))
        records = sampler.sample()
        if len(records) < sampler.rows_seen:
            records = replace(records, is_sampled=True)
            source.notes.append(f"{len(records):,} of {sampler.rows_seen:,} flows are sampled, to fit in memory.")
    else:
        check_alike(parts := [source.table_records(file) for file in source.files])
        records = concat_records(parts)
    with error_context(source.name):
        notes = [*source.notes, *source.labeller.notes()]
        if needs_labels and not choices.unlabelled and not records.labels.distinct:
            raise InputError(f"its label column {records.label_column!r} is empty; if it has none, add --unlabelled")
    blank = int((records.labels.index < 0).sum())
    if records.label_column and blank and not choices.unlabelled and not records.is_sampled:
        notes.append(f"{source.name}: {blank:,} rows have no label, and are neither learned nor tested.")
    return replace(records, source=source.name, notes=tuple(dict.fromkeys(notes)))


class SiteFiles:
    """Some files that are one site's."""

    def __init__(self, paths: Sequence[Path], choices: Choices, *, needs_labels: bool = False) -> None:
        self.name, self.notes = ", ".join(map(str, paths)), list[str]()
        self._choices, self._needs_labels, self._named = choices, needs_labels and not choices.unlabelled, set(paths)
        self.files = list(dict.fromkeys(file for path in paths for file in self._files(path)))
        self._probes = probes = list[FileProbe]()
        for file in self.files:
            with error_context(file):
                probes.append(probe(file))
        is_table = choices.time or choices.entity
        self.has_flows = choices.as_flows or (any(found.is_log for found in probes) and not is_table)
        self.labeller = Labeller(choices, [found.path for found in probes if found.format == EVE])

    def flow_batches(self) -> Iterator[tuple[Records, pa.Table]]:
        """Every flow in order, as records and as flow records."""
        input_spec = InputSpec(kind="flows", feature_version=newest_version())
        extractor = Extractor(input_spec)
        for found in self._probes:
            with error_context(found.path):
                flow_file = FlowFile.for_training(found.path, may_be_growing=found.path not in self._named)
                label_columns = json_labels(found.path) if found.format in (ZEEK_JSON, EVE) else []
                for part in flow_file.parts():
                    table, record = _with_columns(part.own_rows(), label_columns), part.connections.record
                    inputs = (
                        extractor.extract_without_history(record) if part.is_shuffled else extractor.extract(record)
                    )
                    yield (
                        self._records(table, input_spec, inputs, self.labeller.labels(table, input_spec, record)),
                        record,
                    )
            self.notes += [f"{found.path}: {note}" for note in flow_file.notes()]

    def table_records(self, file: Path) -> Records:
        with error_context(file):
            table = read_table(file)
            self.notes += [f"{file}: {note}" for note in FileInfo.from_table(table).notes()]
            input_spec = self._input_spec(table)
            labels = self.labeller.labels(table, input_spec)
            if FileInfo.from_table(table).is_open_ended and labels.last_is_clipped():
                raise InputError("it is cut off in the middle of its last row's label")
            if (order := input_spec.time_order(table)) is not None:
                table, labels = table.take(order), labels.take(order)
            extractor = Extractor(input_spec)
            inputs = FeatureBatch.concat(
                [extractor.extract(table.slice(at, _BATCH_ROWS)) for at in range(0, len(table), _BATCH_ROWS)]
            )
            return replace(self._records(table, input_spec, inputs, labels), source=str(file))

    def _files(self, path: Path) -> list[Path]:
        if path.is_dir():
            candidates = discovery.files_in(path)
        elif path.exists() or not (candidates := list(map(Path, sorted(glob.glob(str(path)))))):  # noqa: PTH207
            return [path]
        files, notes = discovery.select_files(candidates, self._choices.days)
        if not files:
            raise InputError(f"{path}: it holds no log or table. {' '.join(notes)}".strip())
        self.notes += [f"{path}: {note}" for note in notes]
        return files

    def _input_spec(self, table: pa.Table) -> InputSpec:
        choices, known = self._choices, known_datasets.recognise(table.column_names)
        time = find_column(choices.time, "--time", table) if choices.time else known.time if known else None
        entity = find_column(choices.entity, "--entity", table) if choices.entity else known.entity if known else None
        if entity and not time:
            raise InputError("--entity needs --time, because the order of a table's rows is not time")
        return InputSpec(time=time, entity=entity, feature_version=newest_version())

    def _records(self, table: pa.Table, input_spec: InputSpec, inputs: FeatureBatch, labels: Labels) -> Records:
        choices, known = self._choices, known_datasets.recognise(table.column_names)
        label_column = self.labeller.column(table)
        if self._needs_labels and label_column is None and not self.labeller.has_lists:
            raise InputError(
                "it has no label column; name it with --label, or use --incidents or --unlabelled"
                f" (it has {listed(table.column_names, 50)})"
            )
        kept = frozenset(find_column(name, "--keep", inputs.columns) for name in choices.keep)
        reasons = left_out(table, inputs.columns, choices, input_spec, label_column)
        groups = None
        group_names: dict[float, str] = {}
        if choices.group_by:
            require_columns(table, [choices.group_by], "--partition")
            words = cells.categories(table[choices.group_by])
            groups = words.hashes()
            distinct = cells.DictionaryColumn(words.values, np.arange(len(words.values)))
            group_names = dict(zip(distinct.hashes().tolist(), words.values, strict=True))
            if choices.group_by in set(inputs.columns.column_names) - kept:
                reasons.setdefault(choices.group_by, "names the site")
        usable = sorted(set(inputs.columns.column_names) - set(reasons))
        if long := [name for name in usable if len(name.encode()) > MAX_NAME_BYTES]:
            raise InputError(f"a column name is over {MAX_NAME_BYTES} bytes long: {listed(long)}")
        kind = ", flows" if input_spec.kind == "flows" else f", {known.name}" if known else ""
        return Records(
            source=self.name,
            format=FileInfo.from_table(table).format + kind,
            input_spec=input_spec,
            inputs=replace(inputs, columns=inputs.columns.select(usable)),
            label_column=label_column,
            labels=labels,
            is_unlabelled=(labels.index < 0) & choices.unlabelled,
            groups=groups,
            group_names=group_names,
            left_out=reasons,
            kept=kept,
            text=frozenset(find_column(name, "--text", inputs.columns) for name in choices.text),
            vetted=vetted(table, inputs.columns, input_spec),
        )


def _with_columns(table: pa.Table, names: list[str]) -> pa.Table:
    for name in names:
        if name not in table.column_names:
            table = table.append_column(name, pa.nulls(len(table), pa.string()))
    return table

"""A trained detector."""

import logging
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from fedids.errors import InputError, error_context
from fedids.features.extractor import Extractor
from fedids.features.input_spec import InputSpec, missing_columns_problem
from fedids.features.schema import BinnedBatch, Binner, FeatureSchema
from fedids.flows import normalise
from fedids.flows.connections import Connections, Flaws
from fedids.flows.sensors import flow_schema_problem, recognise
from fedids.model.ensemble import Ensemble
from fedids.model.fusion import Fusion, attack_log_odds
from fedids.model.thresholds import AlertThresholds
from fedids.parsing import cells
from fedids.readers.flow_buffer import flaws_of
from fedids.readers.flow_file import FlowFile
from fedids.readers.formats.base import Batch
from fedids.readers.formats.header import normalise_columns
from fedids.readers.table_files import concat_file_tables, read_batches, skipped_line_notes
from fedids.types import Array

Scorable: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pa.Table | Mapping[str, Any]
UNKNOWN = "unknown"  # The class of what only anomaly members object to.
_BATCH_ROWS = 1 << 14
_NO_TIMES = "its flows have no time, and the model judges each by those before it; add a column such as 'start'"


@dataclass(frozen=True)
class Predictions:
    """What a model thinks of some rows."""

    log_probs: Array  # (rows, classes) log-probabilities.
    log_odds: Array
    anomaly: Array
    alert_thresholds: AlertThresholds

    @property
    def alert_logit(self) -> Array:
        return self.alert_thresholds.alert_logit(self.log_odds, self.anomaly)

    @cached_property
    def scores(self) -> Array:
        return self.alert_thresholds.scores(self.log_odds, self.anomaly)

    @cached_property
    def alerts(self) -> Array:
        return self.scores > self.alert_thresholds.threshold

    @classmethod
    def concat(cls, parts: list["Predictions"]) -> "Predictions":
        arrays = zip(*((part.log_probs, part.log_odds, part.anomaly) for part in parts), strict=True)
        log_probs, log_odds, anomaly = map(np.concatenate, arrays)
        return cls(log_probs, log_odds, anomaly, parts[0].alert_thresholds)

    def take(self, rows: Array) -> "Predictions":
        return Predictions(self.log_probs[rows], self.log_odds[rows], self.anomaly[rows], self.alert_thresholds)

    def attack_classes(self, rows: Array) -> Array:
        """These rows' likeliest class of attack, or -1 where the classifiers do not object."""
        return np.where(
            self.log_odds[rows] > self.alert_thresholds.log_odds, self.log_probs[rows, 1:].argmax(axis=1) + 1, -1
        )

    def to_frame(self, classes: list[str]) -> pd.DataFrame:
        names, scores = pa.array(classes).take(self.log_probs.argmax(axis=1)), self.scores
        return pd.DataFrame(
            {"prediction": pd.array(names, "str"), "score": scores, "alert": scores > self.alert_thresholds.threshold},
            copy=False,
        )


@dataclass(frozen=True)
class Model:
    input_spec: InputSpec
    classes: list[str]  # The first is benign.
    feature_schema: FeatureSchema
    ensemble: Ensemble
    fusion: Fusion
    alert_thresholds: AlertThresholds
    sha256: str = ""  # Of the file that it was read from.
    number: int | None = None  # Its version in a real federation.

    @property
    def version(self) -> str:
        return f"{self.number}-" * (self.number is not None) + self.sha256[:12]

    @cached_property
    def uses_history(self) -> bool:
        return any(feature.name in self.feature_schema.sources for feature in self.input_spec.features.window_features)

    @cached_property
    def _needs_times(self) -> bool:
        """Unless some of the flows that it learned from had no history either."""
        columns = {column.name: column for column in self.feature_schema.columns}
        for feature in self.input_spec.features.window_features:
            column = columns.get(feature.name)
            if (
                column
                and feature.without_history is not None
                and column.bin_of(feature.without_history) != column.bin_of(0)
            ):
                return False
        return self.uses_history

    def columns_problem(self, columns: Collection[str]) -> str | None:
        """Why the model cannot score rows with these columns, if so."""
        input_spec = self.input_spec
        if input_spec.kind == "flows":
            return flow_schema_problem(columns) or (_NO_TIMES if self._needs_times and _lacks_times(columns) else None)
        needed = {*self.feature_schema.sources, *filter(None, [input_spec.time, input_spec.entity])}
        return missing_columns_problem(columns, needed - input_spec.features.by_name.keys())

    def score(self, table: Scorable) -> pd.DataFrame:
        """Score a file, a DataFrame, an Arrow table or a mapping of columns.

        Gives one row for each input row, in order: `prediction` (the likeliest class), `score` (0 to 1, higher is
        more suspicious) and `alert`. A file's skipped rows have no prediction or score. Hosts' history starts empty
        on each call.
        """
        if isinstance(table, str | os.PathLike):
            return pd.concat(self.score_file(Path(table)), ignore_index=True).drop(columns="line")
        if isinstance(table, dict) and (bin_ids := self._record_bins(table)) is not None:
            return self.predict(BinnedBatch(self.feature_schema, bin_ids)).to_frame(self.classes)
        return _indexed_like(table, self._score_whole(_as_arrow(table)))

    def score_file(self, path: str | os.PathLike[str]) -> Iterator[pd.DataFrame]:
        """As `score`, a batch at a time, and with each row's `line` in the file.

        Memory stays flat unless the rows must first be put in time order.
        """
        notes: list[str] = []
        with error_context(path):
            scored = (self._flow_scores if self.input_spec.kind == "flows" else self._table_scores)(Path(path), notes)
            yield from _line_by_line(scored)
        for note in notes:
            logging.getLogger("fedids").warning("%s: %s", path, note)

    def connections(self, table: pa.Table, flaws: Flaws) -> Connections:
        """A sensor's rows as this model wants them."""
        self._check(table)
        repairs = Flaws(flaws.is_one_way, flaws.is_shuffled and self.uses_history)
        return Connections.from_flows(normalise.to_flows(table), repairs, table.column_names)

    def predict(self, rows: BinnedBatch) -> Predictions:
        """The cascade: the first classifier and the anomaly members see every row, and the others only some."""
        ensemble, fusion, anomalies = self.ensemble, self.fusion, self.ensemble.anomalies(rows)
        if not ensemble.classifiers:
            log_probs = fusion.fuse([], anomalies)
        else:
            (log_probs,) = ensemble.member_log_probs(rows, ensemble.classifiers[:1])
            if len(unsure := np.flatnonzero(fusion.is_unsure(log_probs))):
                member_log_probs = [
                    log_probs[unsure],
                    *ensemble.member_log_probs(rows.take(unsure), ensemble.classifiers[1:]),
                ]
                log_probs[unsure] = fusion.fuse(member_log_probs, anomalies[:, unsure])
        return Predictions(
            log_probs, attack_log_odds(log_probs), fusion.anomaly_score(anomalies), self.alert_thresholds
        )

    def _record_bins(self, record: Mapping[str, Any]) -> Array | None:
        """For one whole row of a plain table, which takes ten times as long by way of Arrow's columns."""
        own = {
            cells.normalise_text(str(name)): cell
            for name, cell in record.items()
            if isinstance(cell, str | int | float | None)
        }
        if (
            self.input_spec.kind != "table"
            or self.input_spec.time is not None
            or len(own) < len(record)
            or not own.keys() >= set(self.feature_schema.sources)
        ):
            return None
        return np.array([[column.bin_of(own[column.source]) for column in self.feature_schema.columns]], np.uint8)

    def _flow_scores(self, path: Path, notes: list[str]) -> Iterator[tuple[Batch, pd.DataFrame]]:
        stream, flow_file = Stream(self), FlowFile(path, sorts=self.uses_history)
        for part in flow_file.parts():
            self._check(part.batch.table)
            yield part.batch, stream.score_connections(part.connections)
        notes += flow_file.notes()

    def _table_scores(self, path: Path, notes: list[str]) -> Iterator[tuple[Batch, pd.DataFrame]]:
        if self.input_spec.time:
            batches = list(read_batches(path))
            batch = Batch.concat(batches, concat_file_tables(part.table for part in batches))
            yield batch, self._score_whole(batch.table)
        else:
            stream = Stream(self)
            for batch in read_batches(path):
                yield batch, stream.score(batch.table)
        notes += skipped_line_notes(batch.table)

    def _score_whole(self, table: pa.Table) -> pd.DataFrame:
        if self.input_spec.kind == "flows":
            return Stream(self).score_connections(self.connections(table, Flaws.detect(table)))
        order = self.input_spec.time_order(table)
        if order is None:
            return Stream(self).score(table)
        return Stream(self).score(table.take(order)).iloc[np.argsort(order)].reset_index(drop=True)

    def _check(self, table: pa.Table) -> None:
        if not normalise.is_record(table) and (reason := self.columns_problem(table.column_names)):
            raise InputError(reason)


class Stream:
    """Scores rows as they arrive, and remembers each host's recent past between batches."""

    def __init__(self, model: Model) -> None:
        self.model, self.extractor, self.binner = model, Extractor(model.input_spec), Binner(model.feature_schema)

    def score(self, table: pd.DataFrame | pa.Table | Mapping[str, Any]) -> pd.DataFrame:
        """As `Model.score`, but rows are taken in their order, and one-way flows are paired within each batch."""
        rows = _as_arrow(table)
        if self.model.input_spec.kind == "flows":
            return _indexed_like(table, self.score_connections(self.model.connections(rows, flaws_of(rows))))
        return _indexed_like(table, self._predict(rows).to_frame(self.model.classes))

    def score_connections(self, connections: Connections) -> pd.DataFrame:
        """For each of the input's rows, the score of its connection."""
        return self._predict(connections.record).take(connections.flow_of_row).to_frame(self.model.classes)

    def _predict(self, table: pa.Table) -> Predictions:
        batches = (table.slice(start, _BATCH_ROWS) for start in range(0, max(1, len(table)), _BATCH_ROWS))
        binned = (self.binner.encode(self.extractor.extract(batch)) for batch in batches)
        return Predictions.concat([self.model.predict(rows) for rows in binned])


def _line_by_line(scored: Iterable[tuple[Batch, pd.DataFrame]]) -> Iterator[pd.DataFrame]:
    """A row that was skipped keeps its place, so that the scores below it stay beside their rows."""
    waiting = np.zeros(0, int)
    for batch, scores in scored:
        lines = batch.line_numbers()
        waiting = np.union1d(waiting, np.array(batch.skipped, int))
        if len(skipped := waiting[waiting < lines.max()]):
            scores, lines = scores.set_axis(lines), np.union1d(lines, skipped)
            scores = scores.reindex(lines).reset_index(drop=True)
            scores["alert"] = scores["alert"].eq(True)
            waiting = waiting[len(skipped) :]
        scores.insert(0, "line", lines)
        yield scores


def _lacks_times(columns: Collection[str]) -> bool:
    sensor = recognise(columns)
    return sensor is not None and "start" not in sensor.columns(columns)


def _as_arrow(table: object) -> pa.Table:
    if isinstance(table, pa.Table):
        return (
            table
            if normalise.is_record(table)
            else normalise_columns(table).replace_schema_metadata(table.schema.metadata)
        )
    if not isinstance(table, pd.DataFrame | Mapping):
        raise InputError(f"give a DataFrame, an Arrow table or a mapping of columns, not a {type(table).__name__}")
    columns = [cells.as_column(cell if pd.api.types.is_list_like(cell) else [cell]) for _, cell in table.items()]
    if len({len(column) for column in columns}) > 1:
        raise InputError("the columns differ in length")
    return normalise_columns(pa.table(columns, names=[str(name) for name in table]))


def _indexed_like(table: object, scores: pd.DataFrame) -> pd.DataFrame:
    return scores.set_axis(table.index) if isinstance(table, pd.DataFrame) else scores

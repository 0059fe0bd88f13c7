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

from fedids import cells, sensors
from fedids.alarm import Alarm
from fedids.base import Array
from fedids.connections import Connections, Flaws
from fedids.context import COUNTS, NOT_COUNTED
from fedids.context import NAMES as CONTEXT_NAMES
from fedids.ensemble import Ensemble
from fedids.errors import InputError, listed, naming
from fedids.flow_file import FlowFile
from fedids.fusion import Fusion, attack_log_odds
from fedids.gathering import flaws_of
from fedids.readers import joined_tables, notes_on, read_numbered, tidy
from fedids.readers.lines import Batch
from fedids.sensor_columns import recognise, why_no_flows
from fedids.space import Coded, Coder, FeatureSpace
from fedids.view import Extractor, View

Scorable: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pa.Table | Mapping[str, Any]
UNKNOWN = "unknown"  # The class of what only anomaly members object to.
_BATCH_ROWS = 1 << 14
_PLAIN_TABLE = View()
_NO_TIMES = "its flows have no time, and the model judges each by those before it; add a column such as 'start'"


@dataclass(frozen=True)
class Verdicts:
    """What a model thinks of some rows."""

    chances: Array  # (rows, classes) log-probabilities.
    log_odds: Array
    anomaly: Array
    alarm: Alarm

    @property
    def suspicion(self) -> Array:
        return self.alarm.suspicion(self.log_odds, self.anomaly)

    @cached_property
    def scores(self) -> Array:
        return self.alarm.scores(self.log_odds, self.anomaly)

    @cached_property
    def alerts(self) -> Array:
        return self.scores > self.alarm.threshold

    @classmethod
    def joined(cls, parts: list["Verdicts"]) -> "Verdicts":
        arrays = zip(*((part.chances, part.log_odds, part.anomaly) for part in parts), strict=True)
        chances, log_odds, anomaly = map(np.concatenate, arrays)
        return cls(chances, log_odds, anomaly, parts[0].alarm)

    def take(self, rows: Array) -> "Verdicts":
        return Verdicts(self.chances[rows], self.log_odds[rows], self.anomaly[rows], self.alarm)

    def attacks(self, rows: Array) -> Array:
        """These rows' likeliest class of attack, or -1 where the classifiers do not object."""
        return np.where(self.log_odds[rows] > self.alarm.log_odds, self.chances[rows, 1:].argmax(axis=1) + 1, -1)

    def frame(self, classes: list[str]) -> pd.DataFrame:
        names, scores = pa.array(classes).take(self.chances.argmax(axis=1)), self.scores
        return pd.DataFrame(
            {"prediction": pd.array(names, "str"), "score": scores, "alert": scores > self.alarm.threshold}, copy=False
        )


@dataclass(frozen=True)
class Model:
    view: View
    classes: list[str]  # The first is benign.
    space: FeatureSpace
    ensemble: Ensemble
    fusion: Fusion
    alarm: Alarm
    digest: str = ""  # Of the file that it was read from.
    number: int | None = None  # Its version in a real federation.

    @property
    def version(self) -> str:
        return f"{self.number}-" * (self.number is not None) + self.digest[:12]

    @cached_property
    def uses_history(self) -> bool:
        return self.view.has_hosts and not set(self.space.sources).isdisjoint(CONTEXT_NAMES)

    @cached_property
    def _needs_times(self) -> bool:
        """Unless some of the flows that it learned from had no history either."""
        counts = [column for column in self.space.columns if column.name in COUNTS]
        return self.uses_history and all(column.code_of(NOT_COUNTED) == column.code_of(0) for column in counts)

    def complaint(self, columns: Collection[str]) -> str | None:
        """Why the model cannot score rows with these columns, if so."""
        view = self.view
        if view.kind == "flows":
            return why_no_flows(columns) or (_NO_TIMES if self._needs_times and _lacks_times(columns) else None)
        needed = {*self.space.sources, view.time or "", view.entity or ""} - {"", *(CONTEXT_NAMES * view.has_hosts)}
        missing = sorted(needed - set(columns))
        return f"it lacks the column{'s' * (len(missing) > 1)} {listed(missing)}" if missing else None

    def score(self, table: Scorable) -> pd.DataFrame:
        """Score a file, a DataFrame, an Arrow table or a mapping of columns.

        Gives one row for each input row, in order: `prediction` (the likeliest class), `score` (0 to 1, higher is
        more suspicious) and `alert`. A file's skipped rows have no prediction or score. Hosts' history starts empty
        on each call.
        """
        if isinstance(table, str | os.PathLike):
            return pd.concat(self.score_file(Path(table)), ignore_index=True).drop(columns="line")
        if isinstance(table, dict) and (codes := self._record_codes(table)) is not None:
            return self.verdicts(Coded(self.space, codes)).frame(self.classes)
        return _indexed_like(table, self._score_whole(_as_arrow(table)))

    def score_file(self, path: str | os.PathLike[str]) -> Iterator[pd.DataFrame]:
        """As `score`, a batch at a time, and with each row's `line` in the file.

        Memory stays flat unless the rows must first be put in time order.
        """
        notes: list[str] = []
        with naming(path):
            scored = (self._flow_scores if self.view.kind == "flows" else self._table_scores)(Path(path), notes)
            yield from _line_by_line(scored)
        for note in notes:
            logging.getLogger("fedids").warning("%s: %s", path, note)

    def connections(self, table: pa.Table, flaws: Flaws) -> Connections:
        """A sensor's rows as this model wants them."""
        self._check(table)
        repairs = Flaws(flaws.is_one_way, flaws.is_shuffled and self.uses_history)
        return Connections.of(sensors.to_flows(table), repairs, table.column_names)

    def verdicts(self, rows: Coded) -> Verdicts:
        """The cascade: the first classifier and the anomaly members see every row, and the others only some."""
        ensemble, fusion, anomalies = self.ensemble, self.fusion, self.ensemble.anomalies(rows)
        if not ensemble.classifiers:
            chances = fusion.fuse([], anomalies)
        else:
            (chances,) = ensemble.opinions(rows, ensemble.classifiers[:1])
            if len(unsure := np.flatnonzero(fusion.is_unsure(chances))):
                opinions = [chances[unsure], *ensemble.opinions(rows.take(unsure), ensemble.classifiers[1:])]
                chances[unsure] = fusion.fuse(opinions, anomalies[:, unsure])
        return Verdicts(chances, attack_log_odds(chances), fusion.strangeness(anomalies), self.alarm)

    def _record_codes(self, record: Mapping[str, Any]) -> Array | None:
        """For one whole row of a plain table, which takes ten times as long by way of Arrow's columns."""
        own = {
            cells.plain(str(name)): cell for name, cell in record.items() if isinstance(cell, str | int | float | None)
        }
        if self.view != _PLAIN_TABLE or len(own) < len(record) or not own.keys() >= set(self.space.sources):
            return None
        return np.array([[column.code_of(own[column.source]) for column in self.space.columns]], np.uint8)

    def _flow_scores(self, path: Path, notes: list[str]) -> Iterator[tuple[Batch, pd.DataFrame]]:
        stream, flow_file = Stream(self), FlowFile(path, sorts=self.uses_history)
        for part in flow_file.parts():
            self._check(part.batch.table)
            yield part.batch, stream.score_connections(part.connections)
        notes += flow_file.notes()

    def _table_scores(self, path: Path, notes: list[str]) -> Iterator[tuple[Batch, pd.DataFrame]]:
        if self.view.time:
            batches = list(read_numbered(path))
            batch = Batch.joined(batches, joined_tables(part.table for part in batches))
            yield batch, self._score_whole(batch.table)
        else:
            stream = Stream(self)
            for batch in read_numbered(path):
                yield batch, stream.score(batch.table)
        notes += notes_on(batch.table.schema.metadata)

    def _score_whole(self, table: pa.Table) -> pd.DataFrame:
        if self.view.kind == "flows":
            return Stream(self).score_connections(self.connections(table, Flaws.of(table)))
        order = self.view.time_order(table)
        if order is None:
            return Stream(self).score(table)
        return Stream(self).score(table.take(order)).iloc[np.argsort(order)].reset_index(drop=True)

    def _check(self, table: pa.Table) -> None:
        if not sensors.is_record(table) and (reason := self.complaint(table.column_names)):
            raise InputError(reason)


class Stream:
    """Scores rows as they arrive, and remembers each host's recent past between batches."""

    def __init__(self, model: Model) -> None:
        self.model, self.extractor, self.coder = model, Extractor(model.view), Coder(model.space)

    def score(self, table: pd.DataFrame | pa.Table | Mapping[str, Any]) -> pd.DataFrame:
        """As `Model.score`, but rows are taken in their order, and one-way flows are paired within each batch."""
        rows = _as_arrow(table)
        if self.model.view.kind == "flows":
            return _indexed_like(table, self.score_connections(self.model.connections(rows, flaws_of(rows))))
        return _indexed_like(table, self._verdicts(rows).frame(self.model.classes))

    def score_connections(self, connections: Connections) -> pd.DataFrame:
        """For each of the input's rows, the score of its connection."""
        return self._verdicts(connections.record).take(connections.of_row).frame(self.model.classes)

    def _verdicts(self, table: pa.Table) -> Verdicts:
        batches = (table.slice(start, _BATCH_ROWS) for start in range(0, max(1, len(table)), _BATCH_ROWS))
        coded = (self.coder.code(self.extractor.inputs(batch)) for batch in batches)
        return Verdicts.joined([self.model.verdicts(rows) for rows in coded])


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
        return table if sensors.is_record(table) else tidy(table).replace_schema_metadata(table.schema.metadata)
    if not isinstance(table, pd.DataFrame | Mapping):
        raise InputError(f"give a DataFrame, an Arrow table or a mapping of columns, not a {type(table).__name__}")
    columns = [cells.as_column(cell if pd.api.types.is_list_like(cell) else [cell]) for _, cell in table.items()]
    if len({len(column) for column in columns}) > 1:
        raise InputError("the columns differ in length")
    return tidy(pa.table(columns, names=[str(name) for name in table]))


def _indexed_like(table: object, scores: pd.DataFrame) -> pd.DataFrame:
    return scores.set_axis(table.index) if isinstance(table, pd.DataFrame) else scores

"""A trained detector."""

import logging
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from fedids import cells
from fedids.alarm import Alarm
from fedids.base import Array
from fedids.ensemble import Ensemble
from fedids.errors import InputError, naming
from fedids.fusion import Fusion, attack_log_odds
from fedids.readers import read_batches, read_table, tidy
from fedids.space import Coded, Coder, FeatureSpace
from fedids.view import Extractor, View

Scorable: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pa.Table | Mapping[str, Any]
UNKNOWN = "unknown"  # The class of what only anomaly members object to.
_BATCH_ROWS = 1 << 14
_PLAIN_TABLE = View()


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

    def score(self, table: Scorable) -> pd.DataFrame:
        """Score a file, a DataFrame, an Arrow table or a mapping of columns.

        Gives one row for each input row, in order: `prediction` (the likeliest class), `score` (0 to 1, higher is
        more suspicious) and `alert`. Hosts' history starts empty on each call.
        """
        if isinstance(table, str | os.PathLike):
            return pd.concat(self.score_file(Path(table)), ignore_index=True)
        if isinstance(table, dict) and (codes := self._record_codes(table)) is not None:
            return self.verdicts(Coded(self.space, codes)).frame(self.classes)
        scores = self._score_whole(tidy(table if isinstance(table, pa.Table) else _as_arrow(table)))
        return scores.set_axis(table.index) if isinstance(table, pd.DataFrame) else scores

    def score_file(self, path: Path) -> Iterator[pd.DataFrame]:
        """As `score`, a batch at a time. Memory stays flat unless the rows must first be put in time order."""
        with naming(path):
            if self.view.time:
                yield self._score_whole(read_table(path))
                return
            stream, torn = Stream(self), 0
            for batch in read_batches(path):
                torn = int(batch.schema.metadata.get(b"torn", 0))
                yield stream.score(batch)
        if torn:
            logging.getLogger("fedids").warning("%s: %d torn lines are no records, and have no score.", path, torn)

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

    def _score_whole(self, table: pa.Table) -> pd.DataFrame:
        order = self.view.time_order(table)
        if order is None:
            return Stream(self).score(table)
        return Stream(self).score(table.take(order)).iloc[np.argsort(order)].reset_index(drop=True)


class Stream:
    """Scores rows as they arrive, and remembers each host's recent past between batches."""

    def __init__(self, model: Model) -> None:
        self.model, self.extractor, self.coder = model, Extractor(model.view), Coder(model.space)

    def score(self, table: pa.Table) -> pd.DataFrame:
        batches = (table.slice(start, _BATCH_ROWS) for start in range(0, max(1, len(table)), _BATCH_ROWS))
        coded = (self.coder.code(self.extractor.inputs(batch)) for batch in batches)
        scores = [self.model.verdicts(rows).frame(self.model.classes) for rows in coded]
        return scores[0] if len(scores) == 1 else pd.concat(scores, ignore_index=True)


def _as_arrow(table: pd.DataFrame | Mapping[str, Any]) -> pa.Table:
    columns = [cells.as_column(cell if pd.api.types.is_list_like(cell) else [cell]) for _, cell in table.items()]
    if len({len(column) for column in columns}) > 1:
        raise InputError("the columns differ in length")
    return pa.table(columns, names=[str(name) for name in table])

"""A trained detector."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from fedids.base import Array
from fedids.ensemble import Ensemble
from fedids.errors import InputError, naming
from fedids.fusion import Alarm, Fusion, attack_log_odds
from fedids.readers import read_batches, read_table, tidy
from fedids.space import Coded, Coder, FeatureSpace
from fedids.view import Extractor, View

Scorable: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pa.Table | Mapping[str, Any]
_BATCH_ROWS = 1 << 15


@dataclass(frozen=True)
class Model:
    view: View
    classes: list[str]  # The first is benign.
    space: FeatureSpace
    ensemble: Ensemble
    fusion: Fusion
    alarm: Alarm

    def score(self, table: Scorable) -> pd.DataFrame:
        """Score a file, a DataFrame, an Arrow table or a mapping of columns.

        Gives one row for each input row, in order: `prediction` (the likeliest class), `score` (0 to 1, higher is
        more suspicious) and `alert`. Hosts' history starts empty on each call.
        """
        if isinstance(table, str | os.PathLike):
            return pd.concat(self.score_file(Path(table)), ignore_index=True)
        scores = self._score_whole(tidy(table if isinstance(table, pa.Table) else _as_arrow(table)))
        return scores.set_axis(table.index) if isinstance(table, pd.DataFrame) else scores

    def score_file(self, path: Path) -> Iterator[pd.DataFrame]:
        """As `score`, a batch at a time. Memory stays flat unless the rows must first be put in time order."""
        with naming(path):
            if self.view.time:
                yield self._score_whole(read_table(path))
                return
            stream = Stream(self)
            for batch in read_batches(path):
                if torn := int(batch.schema.metadata.get(b"torn", 0)):
                    raise InputError(f"it is cut off or damaged: {torn:,} of its lines lack fields")
                yield stream.score(batch)

    def judge(self, rows: Coded) -> tuple[Array, Array]:
        """The cascade: (rows, classes) log-probabilities, and anomaly scores."""
        chances, anomaly = self.ensemble.plain_opinion(rows), self.ensemble.anomaly(rows)
        if len(unsure := np.flatnonzero(self.fusion.is_unsure(chances))):
            opinions = [chances[unsure], *self.ensemble.further_opinions(rows.take(unsure))]
            chances[unsure] = self.fusion.fuse(opinions, anomaly[unsure])
        return chances, anomaly

    def score_coded(self, rows: Coded) -> pd.DataFrame:
        chances, anomaly = self.judge(rows)
        scores = self.alarm.scores(attack_log_odds(chances), anomaly)
        predictions = np.array(self.classes, object)[chances.argmax(axis=1)]
        return pd.DataFrame({"prediction": predictions, "score": scores, "alert": scores > self.alarm.threshold})

    def _score_whole(self, table: pa.Table) -> pd.DataFrame:
        order = self.view.time_order(table)
        if order is None:
            return Stream(self).score(table)
        return Stream(self).score(table.take(order)).iloc[np.argsort(order)].reset_index(drop=True)


class Stream:
    """Scores rows as they arrive, and remembers each host's recent past between batches."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._extractor = Extractor(model.view)
        self._coder = Coder(model.space)

    def score(self, table: pa.Table) -> pd.DataFrame:
        batches = (table.slice(start, _BATCH_ROWS) for start in range(0, max(1, len(table)), _BATCH_ROWS))
        scores = [self._model.score_coded(self._coder.code(self._extractor.inputs(batch))) for batch in batches]
        return scores[0] if len(scores) == 1 else pd.concat(scores, ignore_index=True)


def _as_arrow(table: pd.DataFrame | Mapping[str, Any]) -> pa.Table:
    names, columns = [], []
    for name, values in table.items():
        names.append(str(name))
        try:
            columns.append(pa.array(values if pd.api.types.is_list_like(values) else [values], from_pandas=True))
        except (pa.ArrowException, OverflowError):  # Numbers and text in one column.
            columns.append(pa.array([None if pd.isna(value) else str(value) for value in values], pa.string()))
    if len({len(column) for column in columns}) > 1:
        raise InputError("the columns differ in length")
    return pa.table(columns, names=names)

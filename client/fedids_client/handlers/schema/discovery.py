"""A site's answers to the survey."""

import numpy as np
import pandas as pd
import pyarrow as pa

from fedids.features.binning import BINS, Column, NumberColumn
from fedids.parsing import cells
from fedids.records import Records
from fedids.records.labels.labels import Label
from fedids.types import Array
from fedids_client.data.duplicates import row_identities
from fedids_client.handlers.schema.column_stats import column_stats
from fedids_client.privacy import suggestions, suppression
from fedids_client.privacy.shared_values import ApprovedRecords, SharedValues
from fedids_protocol.errors import ProtocolError
from fedids_protocol.queries import schema as ask
from fedids_protocol.queries.schema import ColumnStat, NameKind


def label_name(label: Label) -> str:
    return (NameKind.ATTACK if label.is_attack else NameKind.BENIGN) + label.spelling


class SchemaHandler:
    """Test rows have no say, except that their classes are named."""

    def __init__(self, records: Records, is_test: Array) -> None:
        self._all_labels = [label_name(label) for label in records.labels.distinct]
        self._records = records.take(np.flatnonzero(suggestions.used_rows(records) & ~is_test))
        self._shared = SharedValues(records, is_test)
        self._labels = [label_name(label) for label in self._records.labels.distinct]

    def answer(self, query: ask.SchemaQuery) -> list[Array]:
        match query:
            case ask.ListNames():
                return [query.iblt.encode(name.encode() for name in self._names(query.feature_version))]
            case ask.ProfileColumns():
                stats = [column_stats(self._records, self._offered(name), self._shared) for name in query.columns]
                return [
                    np.reshape(stats, (-1, len(ColumnStat))),
                    np.array([int(self._records.inputs.hosts is not None)]),
                ]
            case ask.CountClasses():
                return [self._class_counts(query), np.array([self._records.is_unlabelled.sum()])]
            case ask.ListValues():
                columns = enumerate(self._common(name, query.as_words) for name in query.columns)
                items = (at.to_bytes(2) + value.to_bytes(6) for at, values in columns for value in values)
                return [query.iblt.encode(items)]
            case ask.CountValues():
                common = {name: self._common(name, query.as_words) for name in query.hashes}
                return [np.array([common[name].get(x, 0) for x in hashes]) for name, hashes in query.hashes.items()]
            case ask.Histograms():
                return self._histograms(query)
            case ask.CountBins():
                return [self._bin_counts(query)]
            case ask.CountFlagged():
                return [self._flagged_attacks(query)]
        raise ProtocolError("no such question in a survey")

    def _offered(self, name: str) -> str:
        if name not in self._records.inputs.columns.column_names:
            raise ProtocolError(f"the site does not offer the column {name[:60]!r}")
        return name

    def _column(self, name: str) -> pa.ChunkedArray:
        return self._records.inputs.columns[self._offered(name)]

    def _names(self, feature_version: int) -> list[str]:
        input_spec = self._records.input_spec
        if feature_version > input_spec.feature_version:
            raise ProtocolError(f"it needs a newer release of fedids for feature version {feature_version}")
        offered = input_spec.training_columns(self._records.inputs.columns.column_names, feature_version)
        about = {NameKind.INPUT: input_spec.kind, NameKind.TIME: input_spec.time, NameKind.ENTITY: input_spec.entity}
        columns = [NameKind.COLUMN + name for name in offered]
        withdrawn = self._records.withdrawn if isinstance(self._records, ApprovedRecords) else ()
        return [
            *columns,
            *self._all_labels,
            *(kind + name for kind, name in about.items() if name),
            *(NameKind.WITHDRAWN + name for name in withdrawn),
        ]

    def _common(self, name: str, as_words: bool = False) -> dict[int, int]:
        if as_words and name not in self._records.text:
            raise ProtocolError(f"the site does not allow the words of the column {name[:60]!r}")
        return self._shared.counted(self._offered(name), as_words=as_words)

    def _numbers(self, name: str) -> Array:
        return suppression.without_tails(cells.numbers(self._column(name), name))

    def _class_counts(self, query: ask.CountClasses) -> Array:
        labels = self._records.labels
        rows = labels.per_row([query.labels.index(label) for label in self._labels])
        rank = pd.Series(rows).groupby(rows).cumcount().to_numpy()
        some = np.flatnonzero((rows >= 0) & (rank < (query.max_rows or len(rows))))
        identities = row_identities(
            self._records if len(some) == len(rows) else self._records.take(some), query.columns
        )
        is_first = ~pd.DataFrame({"row": identities, "class": labels.classes()[some]}).duplicated().to_numpy()
        counted = [rows[rows >= 0], rows[some[is_first]]]
        return np.column_stack([np.bincount(part, minlength=len(query.labels)) for part in counted])

    def _histograms(self, query: ask.Histograms) -> list[Array]:
        sample_weight = np.array([*(query.row_weights.get(label, 0) for label in self._labels), 0])[
            self._records.labels.index
        ]
        counts, weights = list[Array]([np.zeros(0)]), list[Array]([np.zeros(0)])
        for name, edges in query.edges.items():
            values = self._numbers(name)
            present = ~np.isnan(values)
            cell = np.searchsorted(edges, values[present], side="right")
            counts.append(np.bincount(cell, minlength=len(edges) + 1))
            weights.append(np.bincount(cell, sample_weight[present], minlength=len(edges) + 1))
        return [np.concatenate(counts), np.concatenate(weights)]

    def _bin_counts(self, query: ask.CountBins) -> Array:
        classes = self._records.labels.classes()
        side = np.where(classes < 0, 2, classes > 0)
        counts = []
        for column in query.feature_schema.columns:
            bin_ids, is_counted = self._bin_ids(column)
            counts.append(np.bincount((bin_ids + BINS * side)[is_counted], minlength=3 * BINS))
        return np.reshape(counts, (-1, 3, BINS))

    def _flagged_attacks(self, query: ask.CountFlagged) -> Array:
        """Rows that a column would not count on its own are in neither number."""
        is_attack, is_flagged = self._records.labels.classes() > 0, np.zeros(len(self._records), bool)
        for column in query.columns:
            bin_ids, is_counted = self._bin_ids(column)
            is_attack &= is_counted
            is_flagged |= bin_ids != column.usual
        return np.array([np.count_nonzero(is_attack & is_flagged), np.count_nonzero(is_attack)])

    def _bin_ids(self, column: Column) -> tuple[Array, Array]:
        """Each row's code, and whether it may be counted. The most extreme numbers may not, whatever the edges."""
        written = self._column(column.source)
        bin_ids = self._shared.for_counting(column.encode(written), column)
        if not isinstance(column, NumberColumn):
            return bin_ids, np.ones(len(bin_ids), bool)
        values = cells.numbers(written, column.name)
        return bin_ids, np.isnan(values) | (values == suppression.without_tails(values))

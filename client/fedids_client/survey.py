"""A site's answers to the survey."""

import numpy as np
import pandas as pd
import pyarrow as pa

from fedids import cells
from fedids.base import Array
from fedids.columns import CODES, Column, NumberColumn
from fedids.labels import Label
from fedids.records import Records
from fedids_client import safeguards, suggestions
from fedids_client.shared_values import ApprovedRecords, SharedValues
from fedids_client.traits import column_traits
from fedids_protocol.errors import ProtocolError
from fedids_protocol.questions import survey as ask
from fedids_protocol.questions.survey import NameKind, Trait


def label_name(label: Label) -> str:
    return (NameKind.ATTACK if label.is_attack else NameKind.BENIGN) + label.spelling


class Survey:
    """Test rows have no say, except that their classes are named."""

    def __init__(self, records: Records, is_test: Array) -> None:
        self._all_labels = [label_name(label) for label in records.labels.distinct]
        self._records = records.take(np.flatnonzero(suggestions.used_rows(records) & ~is_test))
        self._shared = SharedValues(records, is_test)
        self._labels = [label_name(label) for label in self._records.labels.distinct]

    def answer(self, question: ask.Surveying) -> list[Array]:
        match question:
            case ask.ListNames():
                return [question.bag.fill(name.encode() for name in self._names())]
            case ask.ProfileColumns():
                traits = [column_traits(self._records, self._offered(name), self._shared) for name in question.columns]
                return [np.reshape(traits, (-1, len(Trait))), np.array([int(self._records.inputs.hosts is not None)])]
            case ask.CountClasses():
                return [self._class_counts(question), np.array([self._records.is_unlabelled.sum()])]
            case ask.ListValues():
                columns = enumerate(self._common(name, question.as_words) for name in question.columns)
                items = (at.to_bytes(2) + value.to_bytes(6) for at, values in columns for value in values)
                return [question.bag.fill(items)]
            case ask.CountValues():
                common = {name: self._common(name, question.as_words) for name in question.hashes}
                return [np.array([common[name].get(x, 0) for x in hashes]) for name, hashes in question.hashes.items()]
            case ask.Histograms():
                return self._histograms(question)
            case ask.CountCodes():
                return [self._code_counts(question)]
            case ask.CountFlagged():
                return [self._flagged_attacks(question)]
        raise ProtocolError("no such question in a survey")

    def _offered(self, name: str) -> str:
        if name not in self._records.inputs.columns.column_names:
            raise ProtocolError(f"the site does not offer the column {name[:60]!r}")
        return name

    def _column(self, name: str) -> pa.ChunkedArray:
        return self._records.inputs.columns[self._offered(name)]

    def _names(self) -> list[str]:
        view = self._records.view
        about = {NameKind.INPUT: view.kind, NameKind.TIME: view.time, NameKind.ENTITY: view.entity}
        columns = [NameKind.COLUMN + name for name in self._records.inputs.columns.column_names]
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
        return safeguards.without_tails(cells.numbers(self._column(name), name))

    def _class_counts(self, question: ask.CountClasses) -> Array:
        labels = self._records.labels
        rows = labels.mapped([question.labels.index(label) for label in self._labels])
        rank = pd.Series(rows).groupby(rows).cumcount().to_numpy()
        some = np.flatnonzero((rows >= 0) & (rank < (question.most_rows or len(rows))))
        identities = row_identities(
            self._records if len(some) == len(rows) else self._records.take(some), question.columns
        )
        is_first = ~pd.DataFrame({"row": identities, "class": labels.classes()[some]}).duplicated().to_numpy()
        counted = [rows[rows >= 0], rows[some[is_first]]]
        return np.column_stack([np.bincount(part, minlength=len(question.labels)) for part in counted])

    def _histograms(self, question: ask.Histograms) -> list[Array]:
        shares = np.array([*(question.row_shares.get(label, 0) for label in self._labels), 0])[
            self._records.labels.index
        ]
        counts, weights = list[Array]([np.zeros(0)]), list[Array]([np.zeros(0)])
        for name, edges in question.edges.items():
            values = self._numbers(name)
            present = ~np.isnan(values)
            cell = np.searchsorted(edges, values[present], side="right")
            counts.append(np.bincount(cell, minlength=len(edges) + 1))
            weights.append(np.bincount(cell, shares[present], minlength=len(edges) + 1))
        return [np.concatenate(counts), np.concatenate(weights)]

    def _code_counts(self, question: ask.CountCodes) -> Array:
        classes = self._records.labels.classes()
        side = np.where(classes < 0, 2, classes > 0)
        counts = []
        for column in question.space.columns:
            codes, is_counted = self._codes(column)
            counts.append(np.bincount((codes + CODES * side)[is_counted], minlength=3 * CODES))
        return np.reshape(counts, (-1, 3, CODES))

    def _flagged_attacks(self, question: ask.CountFlagged) -> Array:
        """Rows that a column would not count on its own are in neither number."""
        is_attack, is_flagged = self._records.labels.classes() > 0, np.zeros(len(self._records), bool)
        for column in question.columns:
            codes, is_counted = self._codes(column)
            is_attack &= is_counted
            is_flagged |= codes != column.usual
        return np.array([np.count_nonzero(is_attack & is_flagged), np.count_nonzero(is_attack)])

    def _codes(self, column: Column) -> tuple[Array, Array]:
        """Each row's code, and whether it may be counted. The most extreme numbers may not, whatever the edges."""
        written = self._column(column.source)
        codes = self._shared.for_counting(column.encode(written), column)
        if not isinstance(column, NumberColumn):
            return codes, np.ones(len(codes), bool)
        values = cells.numbers(written, column.name)
        return codes, np.isnan(values) | (values == safeguards.without_tails(values))


def row_identities(records: Records, columns: list[str]) -> Array:
    """A number that rows share where they are equal in these columns."""
    identities = np.zeros(len(records), np.uint64)
    for name in columns:
        values, text = cells.numbers_and_text(records.inputs.columns[name])
        values = cells.words(records.inputs.columns[name]).identities() if text else np.nan_to_num(values, nan=-np.pi)
        identities = pd.util.hash_array(identities ^ pd.util.hash_array(values + 0.0))
    return identities

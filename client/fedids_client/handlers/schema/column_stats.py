"""What a site counts of a column, so that the coordinator can tell its kind from the sums."""

import re
from collections.abc import Collection
from ipaddress import IPv4Network

import numpy as np

from fedids.parsing import cells
from fedids.parsing.private_text import is_address, is_free_text
from fedids.records import Records
from fedids.types import Array
from fedids_client.handlers.schema.row_order import follows_row_order
from fedids_client.privacy import suppression
from fedids_client.privacy.shared_values import SharedValues
from fedids_client.privacy.standard_words import is_protocol_word
from fedids_protocol.queries.schema import ColumnStat

_DATE = re.compile(
    r"\d{1,4}[-/. ](\d{1,2}|[a-z]{3,9})[-/. ]\d{2,4}\b|(\d{4} )?\d{1,2}:\d\d|([a-z]{3} )?[a-z]{3,9} \d{1,2},? \d{2,4}"
)
_TIME_RANGES = (  # The years 2000 to 2040.
    *((9.4e8 * unit, 2.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9)),  # Unix time.
    (1.259e17, 1.386e17),  # Windows' file time.
    (6.308e17, 6.435e17),  # .NET's ticks.
    (2000e10, 2040e10),  # YYYYMMDDhhmmss.
)
_PRIVATE_NETWORKS = tuple(map(IPv4Network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")))
_FEWEST_VALUES = 20


def column_stats(records: Records, name: str, shared: SharedValues) -> Array:
    """A count for each `ColumnStat`."""
    column = records.inputs.columns[name]
    values, text = cells.numbers_and_text(column)
    stats = _of_numbers(values[~np.isnan(values)])
    if text:
        stats += _of_words(cells.categories(column), shared.approved(name))
        stats[ColumnStat.COMMON_VALUES] = len(shared.counted(name, as_words=False))
    if name not in records.vetted:
        stats += _of_order(values, records.labels.classes() > 0, name)
    stats[ColumnStat.NOT_KEPT] = name not in records.kept
    stats[ColumnStat.NOT_VETTED] = name not in records.vetted
    stats[ColumnStat.NOT_TEXT] = name not in records.text
    return stats


def _of_numbers(values: Array) -> Array:
    stats = np.zeros(len(ColumnStat), np.int64)
    stats[[ColumnStat.PRESENT, ColumnStat.NUMBER]] = len(values)
    stats[ColumnStat.ZERO] = np.count_nonzero(values == 0)
    stats[ColumnStat.ONE] = np.count_nonzero(np.abs(values) == 1)
    stats[ColumnStat.WHOLE] = np.count_nonzero(np.isfinite(values) & (values == np.round(values)))
    stats[ColumnStat.TIME] = sum(np.count_nonzero((values > low) & (values < high)) for low, high in _TIME_RANGES)
    for network in _PRIVATE_NETWORKS if stats[ColumnStat.WHOLE] == len(values) else ():
        stats[ColumnStat.ADDRESS_NUMBER] += np.count_nonzero((values >= int(network[0])) & (values <= int(network[-1])))
    distinct, repeats = np.unique(values, return_counts=True)
    if len(distinct) == len(values) == stats[ColumnStat.WHOLE]:
        stats[ColumnStat.SERIAL] = len(values)
        stats[ColumnStat.ASCENDING] = len(values) * np.array_equal(distinct, values)
    stats[ColumnStat.RARE] = sum(rows for rows in repeats.tolist() if suppression.is_rare(rows))
    return stats


def _of_words(words: cells.DictionaryColumn, approved: Collection[str]) -> Array:
    stats = np.zeros(len(ColumnStat), np.int64)
    for word, rows in zip(words.values, words.counts().tolist(), strict=True):
        if cells.as_number(word) is not None:
            continue
        stats[ColumnStat.PRESENT] += rows
        stats[ColumnStat.RARE] += rows * suppression.is_rare(rows)
        stats[ColumnStat.PROTOCOL] += rows * is_protocol_word(word)
        if _DATE.match(word) and not is_address(word):
            stats[ColumnStat.DATE] += rows
        elif is_free_text(word):
            stats[ColumnStat.TEXT] += rows
        elif is_address(word):
            stats[ColumnStat.ADDRESS] += rows
        elif word not in approved and not suppression.is_rare(rows):
            stats[ColumnStat.UNAPPROVED] += rows
    return stats


def _of_order(values: Array, is_attack: Array, name: str) -> Array:
    """Judged without the attacks where that leaves enough. A number that climbs in each flood is a true sign."""
    stats = np.zeros(len(ColumnStat), np.int64)
    values = np.where(np.isfinite(values) & (values != 0), values, np.nan)  # Exports fill in 0 for a missing field.
    benign_values = int(np.count_nonzero(~np.isnan(values[~is_attack])))
    is_in_attacks_only = suppression.is_rare(benign_values)
    if is_in_attacks_only and np.count_nonzero(~is_attack) < _FEWEST_VALUES:
        return stats
    if benign_values >= _FEWEST_VALUES:
        values = values[~is_attack]
    if (judged := np.count_nonzero(~np.isnan(values))) >= _FEWEST_VALUES:
        follows = follows_row_order(values, name, may_restart=not is_in_attacks_only)
        stats[ColumnStat.IN_ROW_ORDER if follows else ColumnStat.OUT_OF_ROW_ORDER] = judged
    return stats

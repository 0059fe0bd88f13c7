"""What a site counts of a column, so that the coordinator can tell its kind from the sums."""

import re
from collections.abc import Collection
from ipaddress import IPv4Network

import numpy as np

from fedids.parsing import cells
from fedids.parsing.private_text import is_address, is_free_text
from fedids.records import Records
from fedids.types import BoolArray, FloatArray, IntArray
from fedids_client.handlers.schema.row_order import follows_row_order
from fedids_client.privacy import suppression
from fedids_client.privacy.shared_values import SharedValues
from fedids_client.privacy.standard_words import is_protocol_word
from fedids_protocol.queries.schema import ColumnStat

# The beginning of a date or a time of day, such as 2024-01-30, 30 jan 2024, 13:05 or tue jan 30, 2024.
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
_MIN_VALUES_FOR_ORDER = 20


def count_cells(records: Records, name: str, shared: SharedValues) -> IntArray:
    """(statistics,): the site's count for each `ColumnStat` of one column."""
    column = records.inputs.columns[name]
    parsed = cells.numbers_and_text(column)
    stats = _number_stats(parsed.values[~np.isnan(parsed.values)])
    if parsed.text:
        stats += _word_stats(cells.categories(column), shared.approved(name))
        stats[ColumnStat.COMMON_VALUES] = len(shared.counted(name, as_words=False))
    if name not in records.vetted:
        stats += _row_order_stats(parsed.values, records.labels.classes() > 0, name)
    stats[ColumnStat.NOT_KEPT] = name not in records.kept
    stats[ColumnStat.NOT_VETTED] = name not in records.vetted
    stats[ColumnStat.NOT_TEXT] = name not in records.text
    return stats


def _number_stats(values: FloatArray) -> IntArray:
    stats = np.zeros(len(ColumnStat), np.int64)
    stats[ColumnStat.PRESENT] = len(values)
    stats[ColumnStat.NUMBER] = len(values)
    stats[ColumnStat.ZERO] = np.count_nonzero(values == 0)
    stats[ColumnStat.ONE] = np.count_nonzero(np.abs(values) == 1)
    stats[ColumnStat.WHOLE] = np.count_nonzero(np.isfinite(values) & (values == np.round(values)))
    stats[ColumnStat.TIME] = sum(np.count_nonzero((values > low) & (values < high)) for low, high in _TIME_RANGES)
    distinct, rows_by_value = np.unique(values, return_counts=True)
    stats[ColumnStat.RARE] = sum(rows for rows in rows_by_value.tolist() if suppression.is_rare(rows))
    if stats[ColumnStat.WHOLE] < len(values):
        return stats

    for network in _PRIVATE_NETWORKS:
        is_inside = (values >= int(network.network_address)) & (values <= int(network.broadcast_address))
        stats[ColumnStat.ADDRESS_NUMBER] += np.count_nonzero(is_inside)
    if len(distinct) == len(values):
        stats[ColumnStat.SERIAL] = len(values)
    if np.array_equal(distinct, values):
        stats[ColumnStat.ASCENDING] = len(values)
    return stats


def _word_stats(words: cells.DictionaryColumn, approved: Collection[str]) -> IntArray:
    """Of the cells that are no numbers."""
    stats = np.zeros(len(ColumnStat), np.int64)
    for word, rows in zip(words.values, words.counts().tolist(), strict=True):
        if cells.as_number(word) is not None:
            continue
        stats[ColumnStat.PRESENT] += rows
        if suppression.is_rare(rows):
            stats[ColumnStat.RARE] += rows
        if is_protocol_word(word):
            stats[ColumnStat.PROTOCOL] += rows

        if _DATE.match(word) and not is_address(word):
            stats[ColumnStat.DATE] += rows
        elif is_free_text(word):
            stats[ColumnStat.TEXT] += rows
        elif is_address(word):
            stats[ColumnStat.ADDRESS] += rows
        elif word not in approved and not suppression.is_rare(rows):
            stats[ColumnStat.UNAPPROVED] += rows
    return stats


def _row_order_stats(values: FloatArray, is_attack: BoolArray, name: str) -> IntArray:
    """Tested without the attacks where that leaves enough, since a number that climbs in each flood is a true sign."""
    stats = np.zeros(len(ColumnStat), np.int64)
    values = np.where(np.isfinite(values) & (values != 0), values, np.nan)  # Exports fill in 0 for a missing field.
    benign_values = int(np.count_nonzero(~np.isnan(values[~is_attack])))
    is_in_attacks_only = suppression.is_rare(benign_values)
    if is_in_attacks_only and np.count_nonzero(~is_attack) < _MIN_VALUES_FOR_ORDER:
        return stats  # Too few benign rows to tell whether they have this field.
    if benign_values >= _MIN_VALUES_FOR_ORDER:
        values = values[~is_attack]
    tested_values = np.count_nonzero(~np.isnan(values))
    if tested_values >= _MIN_VALUES_FOR_ORDER:
        follows = follows_row_order(values, name, may_restart=not is_in_attacks_only)
        stats[ColumnStat.IN_ROW_ORDER if follows else ColumnStat.OUT_OF_ROW_ORDER] = tested_values
    return stats

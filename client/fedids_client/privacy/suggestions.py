"""The category values that `site init` lists for approval, and that a simulated site shares.

No pattern finds every name of a machine or a person. These rules only keep the evident ones off the list that a
person has to read. What protects a real site is that nothing else than the list leaves it.
"""

import re
from collections import Counter
from collections.abc import Mapping

import numpy as np

from fedids.parsing import cells
from fedids.parsing.private_text import is_address, is_free_text, mentions_a_machine
from fedids.parsing.tokens import tokens
from fedids.records import Records
from fedids.types import Array
from fedids_client.privacy import suppression
from fedids_client.privacy.standard_words import is_plain_number, is_standard
from fedids_protocol.queries.schema import NUMERIC_SHARE

FLOW_CATEGORIES = ("protocol", "service", "state")

_COLUMN_OF_NAMES = re.compile(
    r"host|device|asset|node|machine|computer|server|client|peer|domain|user|account|owner|operator|customer"
    r"|site|station|plant|location|street|name$|(^|[\W_])(id|tag|plc|rtu|ied|meter|sensor|source|src|destination|dst)$"
)
_COLUMN_OF_KINDS = re.compile(r"(type|kind|role|state|status|mode|action|(weird|func|function|event|proto)_?name)$")
_NUMBERED_KIND = re.compile(
    r"(mode|state|stage|phase|step|level|type|kind|class|cat|code|fc|func|version)[\W_]?\d{1,3}"
)
_SHORTEST_NUMBERED_NAME = 6


def used_rows(records: Records) -> Array:
    """Which rows a training learns from. Without any such, all can still be described."""
    is_used = (records.labels.index >= 0) | records.is_unlabelled
    return np.asarray(is_used | (not is_used.any()))


def rows_by_value(records: Records, column: str, is_counted: Array) -> dict[str, int]:
    """The rows of each value in a column, or of each word in a text column, the commonest first."""
    counted = records.inputs.columns[column].filter(is_counted)
    if column not in records.text:
        words = cells.categories(counted)
        return dict(Counter(dict(zip(words.values, words.counts().tolist(), strict=True))).most_common())
    texts, rows = cells.spellings(counted), Counter[str]()
    for text, count in zip(texts.values, texts.counts().tolist(), strict=True):
        rows.update(dict.fromkeys(sorted(tokens(text)), count))
    return dict(rows.most_common())


def word_columns(records: Records) -> dict[str, dict[str, int]]:
    """`rows_by_value` for each column that holds anything but numbers."""
    table, is_used = records.inputs.columns, used_rows(records)
    return {
        column: rows_by_value(records, column, is_used)
        for column in table.column_names
        if column in records.text or cells.numbers_and_text(table[column]).text
    }


def suggested_values(records: Records, column: str, rows: Mapping[str, int]) -> list[str]:
    """Besides numbers and standard words. One value that could be a name keeps all of its column off the list."""
    if column in records.text:
        return suppression.countable(rows)
    others = {word: count for word, count in rows.items() if not is_plain_number(word) and not is_standard(word)}
    if column in records.kept:
        return suppression.countable(others)
    if records.input_spec.kind == "flows" or _is_mostly_numbers(rows):
        return []
    if _COLUMN_OF_NAMES.search(column) and not _COLUMN_OF_KINDS.search(column):
        return []
    if any(could_be_a_name(word) for word, count in others.items() if not suppression.is_rare(count)):
        return []
    return suppression.countable(others)


def could_be_a_name(word: str) -> bool:
    if is_address(word) or is_free_text(word):
        return True
    if mentions_a_machine(word) and not word.isalpha():
        return True
    parts = re.findall(r"[^\W_]+", word)
    has_a_number = any(re.search(r"\d", part) and not is_standard(part) for part in parts)
    return has_a_number and len(word) >= _SHORTEST_NUMBERED_NAME and not _NUMBERED_KIND.fullmatch(word)


def _is_mostly_numbers(rows: Mapping[str, int]) -> bool:
    present = {word: count for word, count in rows.items() if word}
    numbers = sum(count for word, count in present.items() if cells.as_number(word) is not None)
    return numbers >= NUMERIC_SHARE * sum(present.values())

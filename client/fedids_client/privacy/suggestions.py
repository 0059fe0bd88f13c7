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
from fedids.types import BoolArray
from fedids_client.privacy import suppression
from fedids_client.privacy.standard_words import is_plain_number, is_standard
from fedids_protocol.queries.schema import MIN_NUMERIC_FRACTION

FLOW_CATEGORIES = ("protocol", "service", "state")

# A column with such a name lists machines, people or places,
_COLUMN_OF_NAMES = re.compile(
    r"host|device|asset|node|machine|computer|server|client|peer|domain|user|account|owner|operator|customer"
    r"|site|station|plant|location|street|name$|(^|[\W_])(id|tag|plc|rtu|ied|meter|sensor|source|src|destination|dst)$"
)
# unless it ends like this, as `device_type` does.
_COLUMN_OF_KINDS = re.compile(r"(type|kind|role|state|status|mode|action|(weird|func|function|event|proto)_?name)$")
# Values such as `mode_3`, which have a number and yet name no machine.
_NUMBERED_KIND = re.compile(
    r"(mode|state|stage|phase|step|level|type|kind|class|cat|code|fc|func|version)[\W_]?\d{1,3}"
)
_MIN_NUMBERED_NAME_LENGTH = 6


def used_rows(records: Records) -> BoolArray:
    """(rows,): which rows a training learns from. If there are none, all count, so that they can still be described."""
    is_used = (records.labels.index >= 0) | records.is_unlabelled
    return is_used if is_used.any() else np.ones(len(records), bool)


def rows_by_value(records: Records, column: str, is_counted: BoolArray) -> dict[str, int]:
    """How many counted rows have each value of a column, or each word of a text column, the commonest first."""
    counted = records.inputs.columns[column].filter(is_counted)
    if column not in records.text:
        values = cells.categories(counted)
        rows = Counter(dict(zip(values.values, values.counts().tolist(), strict=True)))
        return dict(rows.most_common())
    texts = cells.spellings(counted)
    rows = Counter[str]()
    for text, count in zip(texts.values, texts.counts().tolist(), strict=True):
        rows.update(dict.fromkeys(sorted(tokens(text)), count))
    return dict(rows.most_common())


def word_columns(records: Records) -> dict[str, dict[str, int]]:
    """`rows_by_value` for each column that holds anything but numbers."""
    table = records.inputs.columns
    is_used = used_rows(records)
    names = [name for name in table.column_names if name in records.text or cells.numbers_and_text(table[name]).text]
    return {name: rows_by_value(records, name, is_used) for name in names}


def suggested_values(records: Records, column: str, rows: Mapping[str, int]) -> list[str]:
    """The values to list for a column, besides numbers and standard words.

    One common value that could be a name keeps all of its column off the list, unless the site keeps the column.

    Args:
        records: The site's records.
        column: The column's name.
        rows: As `rows_by_value` gives them.
    """
    if column in records.text:
        return suppression.countable(rows)
    others = {value: count for value, count in rows.items() if not is_plain_number(value) and not is_standard(value)}
    if column in records.kept:
        return suppression.countable(others)
    if records.input_spec.kind == "flows" or _is_mostly_numbers(rows):
        return []
    if _COLUMN_OF_NAMES.search(column) and not _COLUMN_OF_KINDS.search(column):
        return []
    if any(could_be_a_name(value) for value, count in others.items() if not suppression.is_rare(count)):
        return []
    return suppression.countable(others)


def could_be_a_name(value: str) -> bool:
    """Whether a value looks like an address, free text, or a machine's name such as `plc-07`."""
    if is_address(value) or is_free_text(value):
        return True
    if mentions_a_machine(value) and not value.isalpha():
        return True
    parts = re.findall(r"[^\W_]+", value)
    has_a_number = any(re.search(r"\d", part) and not is_standard(part) for part in parts)
    return has_a_number and len(value) >= _MIN_NUMBERED_NAME_LENGTH and not _NUMBERED_KIND.fullmatch(value)


def _is_mostly_numbers(rows: Mapping[str, int]) -> bool:
    present = {value: count for value, count in rows.items() if value}
    numbers = sum(count for value, count in present.items() if cells.as_number(value) is not None)
    return numbers >= MIN_NUMERIC_FRACTION * sum(present.values())

"""A feature's value in words, and in its real unit."""

import math
from typing import Any

from fedids.features.binning import MISSING_BIN, Column, NumberColumn, value_hash
from fedids.features.declaration import NO_UNIT, Feature
from fedids.features.input_spec import InputSpec
from fedids.parsing import cells
from fedids.parsing.tokens import tokens

_MAX_TEXT_LENGTH = 80


def described(column: Column, value: Any, input_spec: InputSpec) -> str:
    """A column's value in words, such as `data sent: 612,400 bytes (usually about 180)`."""
    # A table's own columns have no declaration.
    undeclared = Feature(name=column.name, description=column.source, unit=NO_UNIT)
    feature = input_spec.features.by_name.get(column.name, undeclared)
    return f"{feature.description}: {_value_in_words(column, value, feature)}"


def _value_in_words(column: Column, value: Any, feature: Feature) -> str:
    if column.kind == "word":
        word = next((word for word in tokens(str(value)) if value_hash(word) == column.hash), None)
        return f"has the word {word[:_MAX_TEXT_LENGTH]}" if word else "lacks a usual word"
    if not isinstance(column, NumberColumn):
        return str(value or "").strip()[:_MAX_TEXT_LENGTH] or "none"

    number = cells.as_number(cells.normalise_text(str(value)))
    if number is None or math.isnan(number):
        return "none"
    if feature.value_names:
        return feature.value_names[int(number)]
    quantity = f"{_figure(number)} {feature.unit.suffix}".rstrip()
    if column.usual == MISSING_BIN:
        return f"{quantity} (usually none)"
    usual = column.midpoints[column.usual]
    return f"{quantity} (usually about {_figure(round(usual) if feature.unit.is_whole else usual)})"


def _figure(number: float) -> str:
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:.4g}"

"""Scores as a CSV file that is safe to open in a spreadsheet."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.csv as pacsv

from fedids.parsing.cells import spellings
from fedids.storage.atomic import replacing

_COLUMNS = ("prediction", "score", "alert")
HEADER = f"{','.join(_COLUMNS)}\n".encode()
# A spreadsheet runs a cell that begins with = or @, or with a sign and is more than a number.
_FORMULA = re.compile(r"\s*([=@]|[-+].*[^\d.])", re.DOTALL)


class ScoreCounts(NamedTuple):
    """How many rows got a score, and how many of those are above the threshold."""

    rows: int
    alarms: int


def write_scores(batches: Iterable[pd.DataFrame], path: Path, *, with_lines: bool = False) -> ScoreCounts:
    """Write batches from `Model.score_file`, with their `line` if asked. The file appears whole or not at all."""
    columns = ["line", *_COLUMNS] if with_lines else list(_COLUMNS)
    rows = 0
    alarms = 0
    with replacing(path) as file:
        file.write(b"line," + HEADER if with_lines else HEADER)
        for scores in batches:
            file.write(as_csv(scores[columns]))
            rows += int(scores["score"].count())
            alarms += int(scores["alert"].sum())
    return ScoreCounts(rows, alarms)


def as_csv(scores: pd.DataFrame) -> bytes:
    """A batch of scores as lines of CSV, without a header."""
    table = pa.Table.from_pandas(scores, preserve_index=False)
    class_names = spellings(table["prediction"])
    position = table.column_names.index("prediction")
    table = table.set_column(position, "prediction", class_names.map_values(as_text_cell))

    # Arrow's "needed" quotes all text, so it is used only where some name does need it.
    needs_quotes = any("," in name or '"' in name for name in class_names.values)
    options = pacsv.WriteOptions(include_header=False, quoting_style="needed" if needs_quotes else "none")
    output = pa.BufferOutputStream()
    pacsv.write_csv(table, output, options)
    return bytes(output.getvalue())


def as_text_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula, such as `=A1`."""
    return f"'{text}" if _FORMULA.match(text) else text

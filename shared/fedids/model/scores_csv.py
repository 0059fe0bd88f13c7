"""scores.csv."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv as pacsv

from fedids.parsing.cells import spellings
from fedids.storage.atomic import replacing

HEADER = b"prediction,score,alert\n"


def write_scores(batches: Iterable[pd.DataFrame], path: Path, *, with_lines: bool = False) -> tuple[int, int]:
    """Returns how many scores and alerts were written."""
    rows = alerts = 0
    with replacing(path) as file:
        file.write(b"line," * with_lines + HEADER)
        for scores in batches:
            file.write(as_csv(scores[["line"] * with_lines + ["prediction", "score", "alert"]]))
            rows, alerts = rows + int(scores["score"].count()), alerts + int(scores["alert"].sum())
    return rows, alerts


def as_csv(scores: pd.DataFrame) -> bytes:
    table = pa.Table.from_pandas(scores, preserve_index=False)
    position = table.column_names.index("prediction")
    names = spellings(table["prediction"])
    quoting = "needed" if any(set(name) & set(',"') for name in names.values) else "none"
    text = pa.BufferOutputStream()
    options = pacsv.WriteOptions(include_header=False, quoting_style=quoting)
    pacsv.write_csv(table.set_column(position, "prediction", names.map_values(as_text_cell)), text, options)
    return bytes(text.getvalue())


def as_text_cell(text: str) -> str:
    """A spreadsheet would run a cell such as =A1 as a formula."""
    return "'" + text if re.match(r"\s*([=@]|[-+].*[^\d.])", text, re.DOTALL) else text

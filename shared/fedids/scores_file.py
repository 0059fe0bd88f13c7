"""scores.csv."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv

from fedids.output import replacing


def write_scores(batches: Iterable[pd.DataFrame], path: Path) -> tuple[int, int]:
    """Returns how many rows and alerts were written."""
    rows = alerts = 0
    with replacing(path) as file:
        file.write(b"prediction,score,alert\n")
        for scores in batches:
            table = pa.Table.from_pandas(scores, preserve_index=False)
            names = table["prediction"]
            # A spreadsheet would run a class name such as =A1 as a formula.
            is_formula = pc.match_substring_regex(names, r"^([=@]|[-+].*[^\d.])")
            names = pc.if_else(is_formula, pc.replace_substring_regex(names, "^(.)", r"'\1"), names)
            quoting = "needed" if pc.any(pc.match_substring_regex(pc.unique(names), '[,"]')).as_py() else "none"
            options = pacsv.WriteOptions(include_header=False, quoting_style=quoting)
            pacsv.write_csv(table.set_column(0, "prediction", names), file, options)
            rows, alerts = rows + len(scores), alerts + int(scores["alert"].sum())
    return rows, alerts

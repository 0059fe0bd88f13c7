"""The results of `fedids compare` as a table, CSV, LaTeX and a chart."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fedids.errors import printable
from fedids.model.scores_csv import as_text_cell
from fedids.storage.atomic import write_files
from fedids.storage.versioned_json import Stored
from fedids_report import charts
from fedids_report.summary import Table

MEASURES = {  # Name: heading, and how it is written.
    "macro_f1": ("macro-F1", ".3f"),
    "accuracy": ("accuracy", ".2%"),
    "mcc": ("MCC", ".3f"),
    "caught": ("TPR", ".2%"),
    "false_alarms": ("FPR", ".2%"),
    "caught_at_1_percent": ("TPR at 1% FPR", ".2%"),
    "seconds": ("seconds", ".1f"),
    "caught_at_threshold": ("caught at its threshold", ".2%"),
    "false_alarms_at_threshold": ("false alarms there", ".2%"),
}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}


class Measured(Stored):
    """One method on one split."""

    method: str
    partition: str
    repeat: int
    is_recipe: bool
    figures: dict[str, float | None]


def table(runs: Sequence[Measured], measures: Sequence[str] = tuple(MEASURES)) -> Table:
    rows = [
        [method, partition, *(_written(found[name], MEASURES[name][1]) for name in measures)]
        for (method, partition), found in _spreads(runs).items()
    ]
    repeats = len({run.repeat for run in runs})
    title = "On test rows, with macro-F1, TPR and FPR by the likeliest class"
    if repeats > 1:
        title += f": mean ± standard deviation of {repeats} runs"
    return Table(title, ["method", "partition", *(MEASURES[name][0] for name in measures)], rows)


def save(folder: Path, runs: Sequence[Measured]) -> None:
    spreads, text = _spreads(runs), io.StringIO()
    header = ["method", "partition", *(name + part for name in MEASURES for part in ("", "_sd"))]
    rows = ([*map(as_text_cell, key), *(n for name in MEASURES for n in found[name])] for key, found in spreads.items())
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    scores = {f"{method}, {partition}": found["macro_f1"] for (method, partition), found in spreads.items()}
    recipes = {f"{run.method}, {run.partition}" for run in runs if run.is_recipe}
    chart = charts.bars(
        {name: mean or 0 for name, (mean, _) in scores.items()},
        "macro-F1",
        ours=recipes.__contains__,
        errors=[deviation or 0 for _, deviation in scores.values()],
    )
    write_files(folder, {"table.csv": text.getvalue().encode(), "table.tex": _latex(table(runs)), "chart.svg": chart})


def _spreads(runs: Sequence[Measured]) -> dict[tuple[str, str], dict[str, tuple[float | None, float | None]]]:
    def spread(key: tuple[str, str], name: str) -> tuple[float | None, float | None]:
        values = [v for run in runs if (run.method, run.partition) == key and (v := run.figures[name]) is not None]
        return float(np.mean(values)) if values else None, float(np.std(values, ddof=1)) if len(values) > 1 else None

    keys = dict.fromkeys((run.method, run.partition) for run in runs)
    return {key: {name: spread(key, name) for name in MEASURES} for key in keys}


def _written(spread: tuple[float | None, float | None], form: str) -> str:
    return " ± ".join(format(value, form) for value in spread if value is not None) or "n/a"


def _latex(content: Table) -> bytes:
    def line(cells: list[str]) -> str:
        escaped = (re.sub(r"[\\~^±<>|[*&%$#_{}]", lambda m: _LATEX.get(m[0], "\\" + m[0]), printable(c)) for c in cells)
        return " & ".join(escaped) + r" \\"

    start = rf"\begin{{tabular}}{{ll{'r' * (len(content.header) - 2)}}}"
    body = [r"\toprule", line(content.header), r"\midrule", *map(line, content.rows), r"\bottomrule"]
    return "\n".join([f"% {content.title}. Needs booktabs.", start, *body, r"\end{tabular}", ""]).encode()

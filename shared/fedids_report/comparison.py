"""The results of `fedids compare` as a table, CSV, LaTeX and a chart."""

import csv
import io
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedids.errors import printable
from fedids.model.scores_csv import as_text_cell
from fedids.storage.atomic import write_files
from fedids.storage.versioned_json import Stored
from fedids_report import charts
from fedids_report.summary import Table


class Measure(NamedTuple):
    """A column of the table: its heading, and the format of its numbers."""

    heading: str
    format_spec: str


MEASURES = {
    "macro_f1": Measure("macro-F1", ".3f"),
    "accuracy": Measure("accuracy", ".2%"),
    "mcc": Measure("MCC", ".3f"),
    "caught": Measure("TPR", ".2%"),
    "false_alarms": Measure("FPR", ".2%"),
    "caught_at_1_percent": Measure("TPR at 1% FPR", ".2%"),
    "seconds": Measure("seconds", ".1f"),
    "caught_at_threshold": Measure("caught at its threshold", ".2%"),
    "false_alarms_at_threshold": Measure("false alarms there", ".2%"),
}
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "±": r"$\pm$",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, these two would be read as part of the line break before it.
        "[": "{[}",
        "*": "{*}",
    }
)


class Measured(Stored):
    """One run: a method on one split of the data.

    Attributes:
        method: A recipe or a baseline.
        partition: How the rows were divided among the sites.
        repeat: Which of the runs with different seeds it is.
        is_recipe: Whether the method is a federated training by fedids, as against a baseline.
        figures: By the names in `MEASURES`. None where the method has no such measure.
    """

    method: str
    partition: str
    repeat: int
    is_recipe: bool
    figures: dict[str, float | None]


class _Case(NamedTuple):
    """A row of the table. Its runs differ only in their seeds."""

    method: str
    partition: str

    def __str__(self) -> str:
        return f"{self.method}, {self.partition}"


class _Estimate(NamedTuple):
    """A measure over a case's runs. A mean needs one value, and a standard deviation two."""

    mean: float | None
    deviation: float | None

    def __format__(self, format_spec: str) -> str:
        return " ± ".join(format(value, format_spec) for value in self if value is not None) or "n/a"


_Estimates = dict[_Case, dict[str, _Estimate]]


def table(runs: Sequence[Measured], measures: Sequence[str] = tuple(MEASURES)) -> Table:
    """A row for each method and partition, with these of the `MEASURES`."""
    rows = []
    for case, estimates in _estimates(runs).items():
        cells = [format(estimates[name], MEASURES[name].format_spec) for name in measures]
        rows.append([case.method, case.partition, *cells])
    title = "On test rows, with macro-F1, TPR and FPR by the likeliest class"
    repeats = len({run.repeat for run in runs})
    if repeats > 1:
        title += f": mean ± standard deviation of {repeats} runs"
    return Table(title, ["method", "partition", *(MEASURES[name].heading for name in measures)], rows)


def save(folder: Path, runs: Sequence[Measured]) -> None:
    """Write table.csv, table.tex and chart.svg to a folder."""
    estimates = _estimates(runs)
    recipes = {_Case(run.method, run.partition) for run in runs if run.is_recipe}
    files = {
        "table.csv": _as_csv(estimates).encode(),
        "table.tex": _as_latex(table(runs)).encode(),
        "chart.svg": _macro_f1_chart(estimates, recipes),
    }
    write_files(folder, files)


def _estimates(runs: Sequence[Measured]) -> _Estimates:
    runs_by_case = defaultdict[_Case, list[Measured]](list)
    for run in runs:
        runs_by_case[_Case(run.method, run.partition)].append(run)
    return {case: {name: _estimate(repeats, name) for name in MEASURES} for case, repeats in runs_by_case.items()}


def _estimate(runs: Sequence[Measured], measure: str) -> _Estimate:
    figures = [run.figures[measure] for run in runs]
    values = [figure for figure in figures if figure is not None]
    return _Estimate(
        mean=float(np.mean(values)) if values else None,
        deviation=float(np.std(values, ddof=1)) if len(values) > 1 else None,
    )


def _as_csv(estimates: _Estimates) -> str:
    header = ["method", "partition"]
    for name in MEASURES:
        header += [name, f"{name}_sd"]
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(header)
    for case, by_measure in estimates.items():
        row: list[str | float | None] = [as_text_cell(case.method), as_text_cell(case.partition)]
        for estimate in by_measure.values():
            row += [estimate.mean, estimate.deviation]
        writer.writerow(row)
    return output.getvalue()


def _macro_f1_chart(estimates: _Estimates, recipes: set[_Case]) -> bytes:
    macro_f1s = {str(case): by_measure["macro_f1"] for case, by_measure in estimates.items()}
    return charts.bars(
        {name: estimate.mean or 0 for name, estimate in macro_f1s.items()},
        "macro-F1",
        highlighted=set(map(str, recipes)),
        errors=[estimate.deviation or 0 for estimate in macro_f1s.values()],
    )


def _as_latex(content: Table) -> str:
    alignments = "ll".ljust(len(content.header), "r")  # The method and the partition are text, and the rest numbers.
    lines = [
        f"% {content.title}. Needs booktabs.",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        _latex_row(content.header),
        r"\midrule",
        *map(_latex_row, content.rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _latex_row(cells: list[str]) -> str:
    return " & ".join(printable(cell).translate(_LATEX_ESCAPES) for cell in cells) + r" \\"

"""report.html, which needs no other file and no network."""

import base64
import io
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from fedids.output import replacing
from fedids.results import Results
from fedids_report import summary

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("fedids_report", "."), autoescape=True, undefined=jinja2.StrictUndefined
)


def save_results(folder: Path, results: Results, model: bytes | None = None) -> None:
    files = {"metrics.json": results.model_dump_json(indent=1).encode(), "report.html": render(results).encode()}
    for name, content in (files | ({"model.fedids": model} if model else {})).items():
        with replacing(folder / name) as file:
            file.write(content)


def render(results: Results) -> str:
    return _TEMPLATES.get_template("report.html.jinja").render(
        results=results,
        headline=summary.headline(results),
        cost=summary.cost(results),
        chart=base64.b64encode(_comparison_chart(results)).decode(),
        comparison=summary.comparison(results),
        details=[summary.classes(results), summary.members(results), summary.left_out(results.left_out)],
    )


def _comparison_chart(results: Results) -> bytes:
    scores = {name: figures.macro_f1 or 0 for name, figures in summary.contenders(results).items()}
    figure = Figure((7.5, 0.8 + 0.3 * len(scores)), layout="constrained")
    axes = figure.subplots()
    colours = ["#1f6feb" if name == summary.FEDERATION else "#a8b1bb" for name in scores]
    axes.bar_label(axes.barh(list(scores), list(scores.values()), color=colours), fmt="%.3f", padding=4)
    axes.set(xlim=(0, 1.08), ylim=(len(scores) - 0.5, -0.5), xlabel="macro-F1")
    axes.spines[["top", "right"]].set_visible(False)
    picture = io.BytesIO()
    figure.savefig(picture, format="svg", metadata={"Date": None})
    return picture.getvalue()

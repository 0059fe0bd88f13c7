"""report.html, which needs no other file and no network."""

import json
from pathlib import Path

import numpy as np

from fedids.evaluation.results import Results
from fedids.storage.atomic import write_files
from fedids_report import charts, summary
from fedids_report.templates import TEMPLATES

_MAX_BARS, _MAX_COLUMNS = 20, 12


def save_results(folder: Path, results: Results, model: bytes | None = None) -> dict[str, bytes]:
    files = {"metrics.json": results.model_dump_json(indent=1).encode(), "report.html": render(results).encode()}
    files |= {"model.fedids": model} if model else {}
    write_files(folder, files)
    return files


def render(results: Results) -> str:
    return TEMPLATES.get_template("report.html.jinja").render(
        results=results,
        summary=summary,
        charts={name: charts.as_address(svg) for name, svg in _charts(results).items()},
        settings=json.dumps(results.settings, indent=1),
    )


def _charts(results: Results) -> dict[str, bytes]:
    evaluation, classes, drawn = results.evaluation, results.classes, {}
    scores = {name: figures.macro_f1 or 0 for name, figures in summary.contenders(results).items()}
    if len(scores) > 1:
        drawn["comparison"] = charts.bars(
            dict(list(scores.items())[-_MAX_BARS:]),
            "macro-F1 on the rows of all sites",
            ours=summary.FEDERATION.__eq__,
        )
    if results.simulation:
        sites = results.simulation.sites
        held = np.array([[*(site.training_rows[name] for name in classes), site.unlabelled_rows] for site in sites])
        names = [*classes, "no label"][: len(classes) + bool(held[:, -1].any())]
        across = "training rows, shaded by each site's share of a class"
        drawn["holdings"] = charts.grid(held[:, : len(names)], [s.name for s in sites], names, across=across, along=0)
    if results.losses:
        drawn["convergence"] = charts.convergence(dict(list(results.losses.items())[:6]))
    if evaluation.alerts.attack_rows:
        confusion = np.array(evaluation.fused.confusion)
        drawn["confusion"] = charts.grid(confusion, classes, classes, across="predicted, for each true class", along=1)
    if evaluation.alerts.attack_rows and evaluation.alerts.benign_rows:
        drawn["curves"] = charts.curves(evaluation)
    if evaluation.importance:
        most = dict(sorted(evaluation.importance.items(), key=lambda pair: -pair[1])[:_MAX_COLUMNS])
        drawn["importance"] = charts.bars(most, "mean change in the probabilities", ours=bool)
    if evaluation.forecast:
        drawn["forecast"] = charts.forecast(evaluation.forecast)
    return drawn

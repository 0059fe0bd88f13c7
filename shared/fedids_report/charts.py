"""Charts as SVG. Names from users' files are drawn as they are, never as mathematics or markup."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fedids.errors import printable
from fedids.evaluation.results import Evaluation, Forecast
from fedids.types import Array

BLUE, GREY, ORANGE = "#1f6feb", "#a8b1bb", "#d9730d"
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "axes.formatter.use_mathtext": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fedids",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_MAX_NAMED = 40
_WIDTH = 7.5


@contextmanager
def drawing(height: float, panels: int = 1) -> Iterator[tuple[Figure, list[Axes]]]:
    # The browser draws the letters, so it does not matter which of them matplotlib's font lacks.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        figure = Figure((_WIDTH, height), layout="constrained")
        yield figure, list(figure.subplots(1, panels, squeeze=False)[0])


def as_svg(figure: Figure) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return picture.getvalue()


def as_address(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def bars(
    values: Mapping[str, float], label: str, *, ours: Callable[[str], bool], errors: Sequence[float] = ()
) -> bytes:
    with drawing(0.7 + 0.24 * len(values)) as (figure, (axes,)):
        colours = [BLUE if ours(name) else GREY for name in values]
        drawn = axes.barh(range(len(values)), list(values.values()), color=colours, xerr=list(errors) or None)
        axes.bar_label(drawn, fmt="%.3f", padding=4)
        axes.set_yticks(range(len(values)), _short(values, 48))
        axes.set(xlim=(0, 1.1 * max([*values.values(), 1e-3])), ylim=(len(values) - 0.5, -0.5), xlabel=label)
        return as_svg(figure)


def grid(counts: Array, rows: Sequence[str], columns: Sequence[str], *, across: str, along: int) -> bytes:
    """Counts in cells that are shaded by their share along one axis."""
    with drawing(min(9, 1.4 + 0.28 * len(rows))) as (figure, (axes,)):
        fractions = counts / np.maximum(counts.sum(axis=along, keepdims=True), 1)
        axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
        if len(columns) <= _MAX_NAMED:
            axes.set_xticks(range(len(columns)), _short(columns), rotation=30, ha="right")
        if len(rows) <= _MAX_NAMED:
            axes.set_yticks(range(len(rows)), _short(rows))
        for row, column in np.argwhere(counts) if max(counts.shape) <= _MAX_NAMED // 2 else ():
            colour = "white" if fractions[row, column] > 0.55 else "black"
            axes.text(column, row, f"{counts[row, column]:,}", ha="center", va="center", color=colour, size=8)
        axes.set(xlabel=across)
        return as_svg(figure)


def convergence(losses: Mapping[str, list[float]]) -> bytes:
    with drawing(2.3, len(losses)) as (figure, panels):
        for axes, (name, values) in zip(panels, losses.items(), strict=True):
            axes.plot(range(1, len(values) + 1), values, color=BLUE, marker="." * (len(values) < 20) or None)
            axes.set(title=name, ylim=(0, None))
            axes.xaxis.get_major_locator().set_params(integer=True, nbins=4)  # type: ignore[call-arg]
        panels[0].set(ylabel="training loss")
        figure.supxlabel("round, or generation of trees", size=9)
        return as_svg(figure)


def curves(evaluation: Evaluation) -> bytes:
    """ROC, precision against recall, and calibration."""
    log_odds, benign, attacks = np.array(evaluation.score_counts)[::-1].T
    false, caught, alerts = benign.cumsum(), attacks.cumsum(), evaluation.alerts
    hits, least = alerts.caught, 0.5 / false[-1]
    with drawing(2.7, 3) as (figure, (roc, precision, calibration)):
        roc.plot(np.maximum(false / false[-1], least), caught / caught[-1], color=BLUE)
        roc.plot(max(alerts.false_alarm_rate or 0, least), hits / caught[-1], "o", color=ORANGE, label="the threshold")
        roc.set(title="ROC", xlabel="false alarms", ylabel="attacks caught", xscale="log", ylim=(0, 1.03))
        roc.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        roc.xaxis.set_minor_formatter(lambda share, _: "")
        roc.legend(loc="lower right")
        precision.plot(caught / caught[-1], caught / (caught + false), color=BLUE)
        precision.plot(hits / caught[-1], hits / max(1, hits + alerts.false_alarms), "o", color=ORANGE)
        precision.set(title="Precision and recall", xlabel="recall", ylabel="precision", xlim=(0, 1.03), ylim=(0, 1.03))
        scores = 1 / (1 + np.exp(-log_odds))
        tenth = np.minimum(scores * 10, 9).astype(int)
        rows, said, found = (np.bincount(tenth, w) for w in (benign + attacks, scores * (benign + attacks), attacks))
        calibration.plot([0, 1], [0, 1], color=GREY, linestyle=":")
        calibration.plot(said[rows > 0] / rows[rows > 0], found[rows > 0] / rows[rows > 0], color=BLUE, marker=".")
        calibration.set(title="Calibration", xlabel="score", ylabel="share that are attacks")
        return as_svg(figure)


def forecast(found: Forecast) -> bytes:
    with drawing(2.6, 1 + bool(found.actual)) as (figure, (errors, *example)):
        steps = np.arange(1, len(found.errors) + 1)
        errors.bar(steps - 0.2, found.errors, 0.4, color=BLUE, label=found.member)
        errors.bar(steps + 0.2, found.errors_of_repeating, 0.4, color=GREY, label="repeating the last record")
        errors.set(xlabel="records ahead", ylabel="mean squared error", xticks=steps)
        errors.margins(y=0.3)
        errors.legend(loc="upper left")
        for axes in example:
            axes.plot(found.actual, color=GREY, linewidth=3, label="actual")
            axes.plot(found.forecasts[0], color=BLUE, linewidth=1, label="1 ahead")
            axes.plot(found.forecasts[-1], color=ORANGE, linewidth=1, label=f"{len(found.forecasts)} ahead")
            axes.set(xlabel="one host's records", ylabel=f"{_short([found.column or ''])[0]}, scaled")
            axes.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
        return as_svg(figure)


def _short(names: Sequence[str] | Mapping[str, float], letters: int = 24) -> list[str]:
    return [name if len(name) <= letters else name[: letters - 1] + "…" for name in map(printable, names)]

"""The tables that the terminal and the report both show."""

from dataclasses import dataclass

from fedids.metrics import Figures
from fedids.results import Results

FEDERATION = "federation"


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]


def number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.2%}"


def contenders(results: Results) -> dict[str, Figures]:
    """Each site alone, the federation, and pooled XGBoost, as far as they were measured."""
    simulation = results.simulation
    alone = {f"{site.name} alone": site.alone for site in simulation.sites if site.alone} if simulation else {}
    pooled = {"pooled XGBoost": simulation.pooled} if simulation and simulation.pooled else {}
    return alone | {FEDERATION: results.evaluation.fused} | pooled


def comparison(results: Results) -> Table:
    detection = results.evaluation.alerts
    synthetic = "synthetic " if results.simulation and results.simulation.synthetic else ""
    rows = f"{detection.benign_rows + detection.attack_rows:,} {synthetic}{results.evaluation.rows} rows"
    return _figures(f"By the likeliest class, on {rows}", contenders(results))


def members(results: Results) -> Table:
    table = _figures("Members", results.evaluation.members)
    rows = table.rows + [
        [name, "", "", number(found.auc), percent(found.caught_at_1_percent), "1.00%" * (found.auc is not None)]
        for name, found in results.evaluation.anomaly_members.items()
    ]
    return Table(
        table.title, [*table.header, "weight"], [[*row, number(results.fusion_weights[row[0]])] for row in rows]
    )


def sites(results: Results) -> Table:
    """Each site's gain, and the federation's alerts on its own rows."""
    ours, rows = results.evaluation.fused.macro_f1 or 0, []
    for site in results.simulation.sites if results.simulation else ():
        gain = "n/a" if not site.alone or site.alone.macro_f1 is None else f"{ours - site.alone.macro_f1:+.3f}"
        alerts = site.federated.alerts
        rows.append([site.name, gain, percent(_caught(alerts.miss_rate)), percent(alerts.false_alarm_rate)])
    return Table("Sites", ["site", "gain in macro-F1", "its own attacks caught", "its own false alarms"], rows)


def classes(results: Results) -> Table:
    alerts = results.evaluation.alerts_by_class
    rows = [
        [name, f"{found.rows:,}", *map(number, (found.precision, found.recall, found.f1)), f"{alerts[name]:,}"]
        for name, found in results.evaluation.fused.classes.items()
    ]
    return Table("Classes", ["class", "rows", "precision", "recall", "F1", "alerts"], rows)


def left_out(reasons: dict[str, str]) -> Table:
    return Table("Columns left out", ["column", "reason"], [list(pair) for pair in reasons.items()])


def headline(results: Results) -> str:
    alerts = results.evaluation.alerts
    if not alerts.attack_rows:
        return (
            f"At the alarm threshold, {alerts.false_alarms:,} of {alerts.benign_rows:,} held-back rows raise an alarm"
            f" ({percent(alerts.false_alarm_rate)}; the budget is {results.alarm_budget * 100:g}%)."
            " None is a labelled attack, so nothing shows how many would be caught."
        )
    return (
        f"At the alarm threshold, {alerts.attack_rows - alerts.misses:,} of {alerts.attack_rows:,} attacks are caught"
        f" ({percent(_caught(alerts.miss_rate))}), with {alerts.false_alarms:,} false alarms in"
        f" {alerts.benign_rows:,} benign rows ({percent(alerts.false_alarm_rate)};"
        f" the budget is {results.alarm_budget * 100:g}%)."
    )


def cost(results: Results) -> str:
    spent = results.cost
    return (
        f"{spent.round_trips} round trips in {spent.seconds:.0f} s. Each of {results.sites} sites sent"
        f" {spent.bytes_from_each_site / 1e6:.1f} MB and received {spent.bytes_to_each_site / 1e6:.1f} MB."
    )


def _figures(title: str, named: dict[str, Figures]) -> Table:
    rows = [
        [
            name,
            *map(number, (found.macro_f1, found.mcc, found.auc)),
            *map(percent, (_caught(found.detection.miss_rate), found.detection.false_alarm_rate)),
        ]
        for name, found in named.items()
    ]
    return Table(title, ["", "macro-F1", "MCC", "AUC", "caught", "false alarms"], rows)


def _caught(miss_rate: float | None) -> float | None:
    return None if miss_rate is None else 1 - miss_rate

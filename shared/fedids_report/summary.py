"""The tables that the terminal and the report both show.

"Caught", "missed" and "false alarms" always mean at the model's alarm threshold.
"""

from dataclasses import dataclass

from fedids.evaluation.metrics import ClassificationMetrics, RankingMetrics
from fedids.evaluation.results import Results

FEDERATION = "federation"
_MEASURES = ["macro-F1", "MCC", "AUC", "TPR at 1% FPR"]


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]


def number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"


def percent(value: float | None) -> str:
    """Only all is 100%, and only none is 0%."""
    if value is None:
        return "n/a"
    return "<0.01%" if 0 < value < 0.0001 else ">99.99%" if 0.9999 < value < 1 else f"{value:.2%}"


def contenders(results: Results) -> dict[str, ClassificationMetrics]:
    """Each site alone, the federation, and pooled XGBoost, as far as they were measured."""
    simulation = results.simulation
    alone = {f"{site.name} alone": site.alone for site in simulation.sites if site.alone} if simulation else {}
    pooled = {"pooled XGBoost": simulation.pooled} if simulation and simulation.pooled else {}
    return alone | {FEDERATION: results.evaluation.fused} | pooled


def caught(results: Results) -> Table:
    evaluation, rows = results.evaluation, []
    for name in results.classes[1:]:
        attacks, alerts = evaluation.fused.classes[name].rows, evaluation.alerts_by_class[name]
        share = percent(alerts / attacks if attacks else None)
        rows.append([name, f"{attacks:,}", f"{alerts:,}", f"{attacks - alerts:,}", share])
    return Table(
        f"Each attack at the alarm threshold, on {_rows_judged(results)}",
        ["attack", "rows", "caught", "missed", "share caught"],
        rows if evaluation.alerts.attack_rows else [],
    )


def sites(results: Results) -> Table:
    simulated, rows = results.simulation.sites if results.simulation else [], []
    is_dealt = len(simulated) > 1 and len({site.source for site in simulated}) == 1
    for site in simulated:
        alerts = site.federated.alerts
        false_alarms = f"{alerts.false_alarms:,} of {alerts.benign_rows:,}"
        name = site.name if is_dealt else f"{site.name}: {site.source}"
        rows.append([name, f"{alerts.caught:,}", f"{alerts.misses:,}", false_alarms])
    return Table(
        f"Each site at the alarm threshold, on its own {results.evaluation.rows} rows",
        ["site", "caught", "missed", "false alarms"],
        rows,
    )


def gains(results: Results) -> Table:
    rows = []
    for site in results.simulation.sites if results.simulation else ():
        if site.alone:
            on_own_rows = _gain(site.alone_on_own_rows, site.federated.fused)
            rows.append([site.name, *on_own_rows, *_gain(site.alone, results.evaluation.fused)])
    return Table(
        "What each site gains by joining, in macro-F1: on its own test rows, and on those of all sites",
        ["site", "own rows: alone", "federated", "gain", "all rows: alone", "federated", "gain"],
        rows,
    )


def comparison(results: Results) -> Table:
    rows = [[name, *_measures(found)] for name, found in contenders(results).items()]
    return Table(
        f"Quality apart from the threshold, on {_rows_judged(results)}",
        ["", *_MEASURES],
        rows if results.evaluation.alerts.attack_rows else [],
    )


def members(results: Results) -> Table:
    named = results.evaluation.members | results.evaluation.anomaly_members
    rows = [[name, *_measures(found), number(results.fusion_weights[name])] for name, found in named.items()]
    return Table("Members", ["", *_MEASURES, "weight"], rows)


def classes(results: Results) -> Table:
    rows = [
        [name, f"{found.rows:,}", *map(number, (found.precision, found.recall, found.f1))]
        for name, found in results.evaluation.fused.classes.items()
    ]
    return Table("Classes", ["class", "rows", "precision", "recall", "F1"], rows)


def left_out(reasons: dict[str, str]) -> Table:
    return Table("Columns left out", ["column", "reason"], [list(pair) for pair in reasons.items()])


def headline(results: Results) -> str:
    alerts = results.evaluation.alerts
    is_vote = results.settings.get("fusion") == "vote"  # Its quorum takes the place of a budget.
    budget = "" if is_vote else f"; the budget is {results.alarm_budget * 100:g}%"
    rate = percent(alerts.false_alarm_rate) + budget
    if not alerts.attack_rows:
        return (
            f"At the alarm threshold, {alerts.false_alarms:,} of {alerts.benign_rows:,} held-back rows raise an alarm"
            f" ({rate}). None is a labelled attack, so nothing shows how many would be caught."
        )
    return (
        f"At the alarm threshold, {alerts.caught:,} of {alerts.attack_rows:,} attacks are caught"
        f" ({percent(alerts.caught_rate)}) and {alerts.misses:,} are missed, with {alerts.false_alarms:,} false alarms"
        f" in {alerts.benign_rows:,} benign rows ({rate})."
    )


def cautions(results: Results) -> list[str]:
    lines = []
    if results.simulation and results.simulation.synthetic:
        lines.append(
            "This traffic is synthetic. The figures show how the parts work, not how well real attacks are caught."
        )
    if results.evaluation.rows == "validation":
        lines.append(
            "No rows were kept for testing. The validation rows also set the fusion and the threshold,"
            " so these figures are optimistic."
        )
    return lines


def cost(results: Results) -> str:
    spent = results.cost
    return (
        f"{spent.round_trips} round trips in {spent.seconds:.0f} s. Each of {results.sites} sites sent"
        f" {spent.bytes_from_each_site / 1e6:.1f} MB and received {spent.bytes_to_each_site / 1e6:.1f} MB."
    )


def _rows_judged(results: Results) -> str:
    alerts = results.evaluation.alerts
    synthetic = "synthetic " if results.simulation and results.simulation.synthetic else ""
    return f"{alerts.benign_rows + alerts.attack_rows:,} {synthetic}{results.evaluation.rows} rows"


def _measures(found: RankingMetrics) -> list[str]:
    """An anomaly member only ranks rows, and predicts no class."""
    by_class = [number(found.macro_f1), number(found.mcc)] if isinstance(found, ClassificationMetrics) else ["", ""]
    return [*by_class, number(found.auc), percent(found.caught_at_1_percent)]


def _gain(alone: ClassificationMetrics | None, federated: ClassificationMetrics) -> list[str]:
    before, after = alone.macro_f1 if alone else None, federated.macro_f1
    return [number(before), number(after), "n/a" if before is None or after is None else f"{after - before:+.3f}"]

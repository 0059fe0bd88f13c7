"""From the kept trainings to the tables in docs/."""

from operator import attrgetter

import numpy as np
from scipy.stats import beta

from cases import CASES
from common import SEEDS, publish, spread
from fedids.evaluation.results import Results

FLOW_CASES = ("iot-23", "synthetic")
BALANCING_CASES = ("unsw-skew", "ton-solo", "netflow")
FUSED = "evaluation.fused.macro_f1"


class Runs:
    def __init__(self, kept: dict) -> None:
        self._results = {job: Results.model_validate(values) for job, values in kept.items()}

    def of(self, case: str, variant: str = "default") -> list[Results]:
        return [self._results[case, variant, seed] for seed in SEEDS]

    def each(self, case: str, figure, variant: str = "default") -> np.ndarray:
        return np.array(
            [(attrgetter(figure) if isinstance(figure, str) else figure)(r) for r in self.of(case, variant)]
        )

    def paired(self, case: str, figure, other: str) -> str:
        ours, theirs = self.each(case, figure), self.each(case, figure, other)
        return f"{ours.mean():.3f} / {theirs.mean():.3f} ({spread(ours - theirs, '+')})"


def publish_default(runs: Runs) -> None:
    each = runs.each
    columns = {
        "Sites alone": _mean_alone,
        "Federation": FUSED,
        "Pooled": "simulation.pooled.macro_f1",
        "Own rows: alone": _mean_on_own_rows("alone_on_own_rows"),
        "Own rows: federation": _mean_on_own_rows("federated.fused"),
        "TPR at 1% FPR": "evaluation.fused.caught_at_1_percent",
        "Pooled, TPR at 1% FPR": "simulation.pooled.caught_at_1_percent",
    }
    figures = {case: {name: each(case, figure) for name, figure in columns.items()} for case in CASES}
    figures["Mean"] = {name: np.mean([figures[case][name] for case in CASES], axis=0) for name in columns}
    publish(
        "alternatives.md",
        "pooling",
        (
            {"Case": case}
            | {n: spread(v) if n in ("Federation", "Pooled") else f"{v.mean():.3f}" for n, v in its.items()}
            for case, its in figures.items()
        ),
    )
    publish(
        "benchmarks.md",
        "alarms",
        (
            {
                "Case": case,
                "Caught": f"{1 - each(case, 'evaluation.alerts.miss_rate').mean():.1%}",
                "False alarms": f"{each(case, 'evaluation.alerts.false_alarm_rate').mean():.3%}",
                "Worst seed's 95% lower bound": f"{each(case, _false_alarm_bound).max():.3%}",
                "Trips": each(case, "cost.round_trips").max(),
                "MB a site": f"{each(case, _megabytes).max():.0f}",
                "Rows past the plain head": f"{each(case, 'unsure_share').mean():.0%}",
            }
            for case in (*CASES, "iot-23")
        ),
    )
    publish(
        "benchmarks.md",
        "iot-23",
        (
            {"Seed": seed}
            | {
                name: f"F1 {found.f1:.4f} at {found.false_alarm_rate:.2%} false alarms"
                for name, found in (
                    ("Federation", run.evaluation.fused.detection),
                    ("Pooled", run.simulation.pooled.detection),
                )
            }
            for seed, run in zip(SEEDS, runs.of("iot-23"), strict=True)
        ),
    )
    publish(
        "benchmarks.md",
        "fusion",
        (
            {"Case": case, "Fused": f"{each(case, FUSED).mean():.3f}"}
            | {name: f"{each(case, _member(name)).mean():.3f}" for name in runs.of(case)[0].evaluation.members}
            | {"Fused minus best": spread(_beyond_best(runs.of(case)), "+")}
            for case in ("iot-23", *CASES)
        ),
    )


def publish_ablation(runs: Runs) -> None:
    paired, transformer = runs.paired, _member("tabtransformer")
    publish(
        "benchmarks.md",
        "untrained",
        (
            {
                "Case": case,
                "Autoencoder, AUC": paired(
                    case, lambda run: run.evaluation.anomaly_members["autoencoder"].auc, "untrained"
                ),
                "TabTransformer, macro-F1": paired(case, transformer, "untrained"),
            }
            for case in (*CASES, *FLOW_CASES)
        ),
    )
    publish(
        "benchmarks.md",
        "history",
        (
            {"Case": case, "Figure": name}
            | {f"LSTM / {other}": paired(case, figure, other) for other in ("untrained", "shuffled")}
            for case in FLOW_CASES
            for name, figure in (("macro-F1", _member("lstm")), ("MCC", lambda run: run.evaluation.members["lstm"].mcc))
        ),
    )
    publish(
        "benchmarks.md", "strategy", ({"Case": c, "balanced / fedavg": paired(c, transformer, "fedavg")} for c in CASES)
    )
    publish(
        "benchmarks.md",
        "balancing",
        (
            {"Case": case, "Model": name}
            | {f"smote / {other}": paired(case, figure, other) for other in ("weights", "none")}
            for case in BALANCING_CASES
            for name, figure in (("fused", FUSED), ("TabTransformer", transformer))
        ),
    )


def _member(name: str):
    return lambda run: run.evaluation.members[name].macro_f1


def _mean_alone(run: Results) -> float:
    return np.mean([site.alone.macro_f1 for site in run.simulation.sites if site.alone])


def _mean_on_own_rows(figures: str):
    """Over the sites that have both a model of their own and test rows."""

    def mean(run: Results) -> float:
        scores = [attrgetter(figures)(site).macro_f1 for site in run.simulation.sites if site.alone]
        return np.mean([score for score in scores if score is not None])

    return mean


def _megabytes(run: Results) -> float:
    return (run.cost.bytes_to_each_site + run.cost.bytes_from_each_site) / 1e6


def _false_alarm_bound(run: Results) -> float:
    alerts = run.evaluation.alerts
    return alerts.false_alarms and beta.ppf(0.05, alerts.false_alarms, alerts.benign_rows - alerts.false_alarms + 1)


def _beyond_best(runs: list[Results]) -> np.ndarray:
    """Against the member with the best mean."""
    members = np.array([[member.macro_f1 for member in run.evaluation.members.values()] for run in runs])
    return np.array([run.evaluation.fused.macro_f1 for run in runs]) - members[:, members.mean(axis=0).argmax()]

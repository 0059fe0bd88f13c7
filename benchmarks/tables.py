"""From the ablation's saved runs to Markdown."""

from operator import attrgetter
from pathlib import Path

import numpy as np
from scipy.stats import beta

from cases import CASES
from common import SEEDS, print_table, spread
from fedids.results import Results

FLOW_CASES = ("iot-23", "synthetic")
BALANCING_CASES = ("unsw-skew", "ton-solo", "netflow")


def path(folder: Path, case: str, variant: str, seed: int) -> Path:
    return folder / f"{case}.{variant}.{seed}.json"


def print_all(folder: Path) -> None:
    def runs(case, variant="default"):
        return [Results.model_validate_json(path(folder, case, variant, seed).read_text()) for seed in SEEDS]

    def each(case, figure, variant="default"):
        return np.array(
            [(attrgetter(figure) if isinstance(figure, str) else figure)(run) for run in runs(case, variant)]
        )

    def member(name):
        return lambda run: run.evaluation.members[name].macro_f1

    def paired(case, figure, other):
        ours, theirs = each(case, figure), each(case, figure, other)
        return f"{ours.mean():.3f} / {theirs.mean():.3f} ({spread(ours - theirs, '+')})"

    fused = "evaluation.fused.macro_f1"
    print_table(
        {
            "Case": case,
            "Sites alone": f"{each(case, _mean_alone).mean():.3f}",
            "Federation": spread(each(case, fused)),
            "Pooled": spread(each(case, "simulation.pooled.macro_f1")),
            "Caught at 1%": f"{each(case, 'evaluation.fused.caught_at_1_percent').mean():.3f}",
            "Pooled, caught at 1%": f"{each(case, 'simulation.pooled.caught_at_1_percent').mean():.3f}",
        }
        for case in CASES
    )
    print_table(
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
    )
    for seed, run in zip(SEEDS, runs("iot-23"), strict=True):
        ours, pooled = run.evaluation.fused.detection, run.simulation.pooled.detection
        print(f"IoT-23, seed {seed}: F1 {ours.f1:.4f} at {ours.false_alarm_rate:.2%} false alarms;", end=" ")
        print(f"pooled {pooled.f1:.4f} at {pooled.false_alarm_rate:.2%}\n")
    print_table(
        {
            "Capture": sites[0].source,
            "Benign": sites[0].federated.alerts.benign_rows,
            "False alarms": ", ".join(str(site.federated.fused.detection.false_alarms) for site in sites),
            "Attacks": sites[0].federated.alerts.attack_rows,
            "Missed": ", ".join(str(site.federated.fused.detection.misses) for site in sites),
        }
        for sites in zip(*(run.simulation.sites for run in runs("iot-23")), strict=True)
    )
    print_table(
        {"Case": case, "Fused": f"{each(case, fused).mean():.3f}"}
        | {name: f"{each(case, member(name)).mean():.3f}" for name in runs(case)[0].evaluation.members}
        | {"Fused minus best": spread(_beyond_best(runs(case)), "+")}
        for case in (*FLOW_CASES, *CASES)
    )
    print_table(
        {
            "Case": case,
            "Autoencoder, AUC": paired(
                case, lambda run: run.evaluation.anomaly_members["autoencoder"].auc, "untrained"
            ),
            "TabTransformer, macro-F1": paired(case, member("tabtransformer"), "untrained"),
        }
        for case in (*CASES, *FLOW_CASES)
    )
    print_table(
        {"Case": case, "Figure": name}
        | {f"LSTM / {other}": paired(case, figure, other) for other in ("untrained", "shuffled")}
        for case in FLOW_CASES
        for name, figure in (("macro-F1", member("lstm")), ("MCC", lambda run: run.evaluation.members["lstm"].mcc))
    )
    print_table({"Case": case, "balanced / fedavg": paired(case, member("tabtransformer"), "fedavg")} for case in CASES)
    means = [np.mean([each(case, member("tabtransformer"), how) for case in CASES], 0) for how in ("default", "fedavg")]
    print(f"Mean of the cases: balanced {spread(means[0])}, fedavg {spread(means[1])}\n")
    print_table(
        {"Case": case, "Model": name}
        | {f"smote / {other}": paired(case, figure, other) for other in ("weights", "none")}
        for case in BALANCING_CASES
        for name, figure in (("fused", fused), ("TabTransformer", member("tabtransformer")))
    )


def _mean_alone(run: Results) -> float:
    return np.mean([site.alone.macro_f1 for site in run.simulation.sites if site.alone])


def _megabytes(run: Results) -> float:
    return (run.cost.bytes_to_each_site + run.cost.bytes_from_each_site) / 1e6


def _false_alarm_bound(run: Results) -> float:
    alerts = run.evaluation.alerts
    return alerts.false_alarms and beta.ppf(0.05, alerts.false_alarms, alerts.benign_rows - alerts.false_alarms + 1)


def _beyond_best(runs: list[Results]) -> np.ndarray:
    """Against the member with the best mean."""
    members = np.array([[member.macro_f1 for member in run.evaluation.members.values()] for run in runs])
    return np.array([run.evaluation.fused.macro_f1 for run in runs]) - members[:, members.mean(axis=0).argmax()]

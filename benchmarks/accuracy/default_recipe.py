"""The default recipe on each case: beside sites alone and pooling, at its alarm threshold, and member by member.

python -m benchmarks.accuracy.default_recipe
"""

from operator import attrgetter
from typing import Any

import numpy as np

from benchmarks.accuracy.trainings import (
    CAUGHT_AT_1_PERCENT,
    FUSED_MACRO_F1,
    POOLED_MACRO_F1,
    Figure,
    Trainings,
    member_macro_f1,
)
from benchmarks.support.cases import CASES
from benchmarks.support.measures import false_alarm_lower_bound
from benchmarks.support.pages import Row, mean_and_sd, publish
from benchmarks.support.stored_runs import SEEDS
from fedids.evaluation.metrics import DetectionMetrics
from fedids.evaluation.results import Results


def _mean_over_sites(path: str) -> Figure:
    """The mean of an attribute over the sites that have a model of their own, and test rows to measure it on."""

    def mean(results: Any) -> float:
        values = [attrgetter(path)(site) for site in results.simulation.sites if site.alone]
        return float(np.mean([value for value in values if value is not None]))

    return mean


_POOLING_COLUMNS: dict[str, Figure] = {
    "Sites alone": _mean_over_sites("alone.macro_f1"),
    "Federation": FUSED_MACRO_F1,
    "Pooled": POOLED_MACRO_F1,
    "Own rows: alone": _mean_over_sites("alone_on_own_rows.macro_f1"),
    "Own rows: federation": _mean_over_sites("federated.fused.macro_f1"),
    "TPR at 1% FPR": CAUGHT_AT_1_PERCENT,
    "Pooled, TPR at 1% FPR": attrgetter("simulation.pooled.caught_at_1_percent"),
}
_COLUMNS_WITH_SD = ("Federation", "Pooled")


def pooling_rows(trainings: Trainings) -> list[Row]:
    """A row for each case, and one for their mean."""
    rows: dict[str, dict[str, str]] = {case: {"Case": case} for case in (*CASES, "Mean")}
    for heading, figure in _POOLING_COLUMNS.items():
        by_case = {case: trainings.by_seed(case, figure) for case in CASES}
        by_case["Mean"] = np.mean(list(by_case.values()), axis=0)
        for case, values in by_case.items():
            rows[case][heading] = mean_and_sd(values) if heading in _COLUMNS_WITH_SD else f"{values.mean():.3f}"
    return list(rows.values())


def alarm_row(trainings: Trainings, case: str) -> Row:
    """What a case catches at the model's own threshold, and what its training costs."""
    miss_rate = trainings.by_seed(case, attrgetter("evaluation.alerts.miss_rate"))
    false_alarm_rate = trainings.by_seed(case, attrgetter("evaluation.alerts.false_alarm_rate"))
    return {
        "Case": case,
        "Caught": f"{1 - miss_rate.mean():.1%}",
        "False alarms": f"{false_alarm_rate.mean():.3%}",
        "Worst seed's 95% lower bound": f"{trainings.by_seed(case, _false_alarm_bound).max():.3%}",
        "Rounds": trainings.by_seed(case, attrgetter("cost.round_trips")).max(),
        "MB a site": f"{trainings.by_seed(case, _megabytes_a_site).max():.0f}",
        "Rows past the early exit": f"{trainings.by_seed(case, attrgetter('unsure_share')).mean():.0%}",
    }


def iot23_rows(trainings: Trainings) -> list[Row]:
    """Attack or benign on IoT-23, seed by seed."""
    pooled_detection = attrgetter("simulation.pooled.detection")
    return [
        {
            "Seed": seed,
            "Federation": _f1_and_false_alarms(results.evaluation.fused.detection),
            "Pooled": _f1_and_false_alarms(pooled_detection(results)),
        }
        for seed, results in zip(SEEDS, trainings.results("iot-23"), strict=True)
    ]


def fusion_row(trainings: Trainings, case: str) -> Row:
    """The macro-F1 of the fused model and of each member, and how far the former is above the best of the latter."""
    fused = trainings.by_seed(case, FUSED_MACRO_F1)
    names = trainings.results(case)[0].evaluation.members
    members = {name: trainings.by_seed(case, member_macro_f1(name)) for name in names}
    best_member = max(members.values(), key=lambda values: float(values.mean()))
    return {
        "Case": case,
        "Fused": f"{fused.mean():.3f}",
        **{name: f"{values.mean():.3f}" for name, values in members.items()},
        "Fused minus best": mean_and_sd(fused - best_member, signed=True),
    }


def _false_alarm_bound(results: Results) -> float:
    alerts = results.evaluation.alerts
    return false_alarm_lower_bound(alerts.false_alarms, alerts.benign_rows)


def _megabytes_a_site(results: Results) -> float:
    return (results.cost.bytes_to_each_site + results.cost.bytes_from_each_site) / 1e6


def _f1_and_false_alarms(detection: DetectionMetrics) -> str:
    return f"F1 {detection.f1:.4f} at {detection.false_alarm_rate:.2%} false alarms"


def main() -> None:
    """Measure, and publish the tables."""
    trainings = Trainings((case, "default") for case in (*CASES, "iot-23"))
    publish("alternatives.md", "pooling", pooling_rows(trainings))
    publish("benchmarks.md", "alarms", [alarm_row(trainings, case) for case in (*CASES, "iot-23")])
    publish("benchmarks.md", "iot-23", iot23_rows(trainings))
    publish("benchmarks.md", "fusion", [fusion_row(trainings, case) for case in ("iot-23", *CASES)])


if __name__ == "__main__":
    main()

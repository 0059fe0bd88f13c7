"""What each part of the default recipe adds, and whether any further member would add more.

python -m benchmarks.accuracy.ablation
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from benchmarks.accuracy.trainings import (
    CAUGHT_AT_1_PERCENT,
    FLOW_CASES,
    FURTHER_MEMBERS,
    FUSED_MACRO_F1,
    Figure,
    Trainings,
    member_macro_f1,
)
from benchmarks.support.cases import CASES
from benchmarks.support.pages import Row, mean_and_sd, publish

_BALANCING_CASES = ("unsw-skew", "ton-solo", "netflow")
_SEQUENCE_MEMBERS = ("benign_lstm", "gdcc")  # They need flows.

_TRANSFORMER_MACRO_F1 = member_macro_f1("tabtransformer")
_LSTM_FIGURES: dict[str, Figure] = {
    "macro-F1": member_macro_f1("lstm"),
    "MCC": lambda results: results.evaluation.members["lstm"].mcc,
}


def untrained_rows() -> Iterator[Row]:
    """The networks after training, against their random initial weights."""
    cases = (*CASES, *FLOW_CASES)
    trainings = _with_default(cases, ["untrained"])
    for case in cases:
        autoencoder = _paired(
            trainings, case, lambda results: results.evaluation.anomaly_members["autoencoder"].auc, "untrained"
        )
        transformer = _paired(trainings, case, _TRANSFORMER_MACRO_F1, "untrained")
        yield {"Case": case, "Autoencoder, AUC": autoencoder, "TabTransformer, macro-F1": transformer}


def history_rows() -> Iterator[Row]:
    """The LSTM, against an untrained one and against one that is given other rows' histories."""
    trainings = _with_default(FLOW_CASES, ["untrained", "shuffled"])
    for case, (name, figure) in product(FLOW_CASES, _LSTM_FIGURES.items()):
        yield {
            "Case": case,
            "Figure": name,
            "LSTM / untrained": _paired(trainings, case, figure, "untrained"),
            "LSTM / shuffled": _paired(trainings, case, figure, "shuffled"),
        }


def strategy_rows() -> Iterator[Row]:
    """The default strategy against FedAvg."""
    trainings = _with_default(CASES, ["fedavg"])
    for case in CASES:
        yield {"Case": case, "balanced / fedavg": _paired(trainings, case, _TRANSFORMER_MACRO_F1, "fedavg")}


def balancing_rows() -> Iterator[Row]:
    """SMOTE, against sample weights alone and against no balancing."""
    trainings = _with_default(_BALANCING_CASES, ["weights", "none"])
    figures = {"fused": FUSED_MACRO_F1, "TabTransformer": _TRANSFORMER_MACRO_F1}
    for case, (name, figure) in product(_BALANCING_CASES, figures.items()):
        yield {
            "Case": case,
            "Model": name,
            "smote / weights": _paired(trainings, case, figure, "weights"),
            "smote / none": _paired(trainings, case, figure, "none"),
        }


def further_member_rows() -> list[Row]:
    """What each further member gains. One seed will do: to pay for its time, it must gain more than a seed does."""
    table_members = [name for name in FURTHER_MEMBERS if name not in _SEQUENCE_MEMBERS]
    pairs = [*product(["netflow"], table_members), *product(["iot-23"], FURTHER_MEMBERS)]
    trainings = Trainings([("netflow", "default"), ("iot-23", "default"), *pairs], seeds=[0])
    rows = {member: {"`default` with": f"`{member}`"} for member in FURTHER_MEMBERS}
    for case, member in pairs:
        macro_f1_gain = _gain(trainings, case, FUSED_MACRO_F1, member)
        caught_gain = _gain(trainings, case, CAUGHT_AT_1_PERCENT, member)
        rows[member][case] = f"{macro_f1_gain:+.3f} / {caught_gain:+.3f}"
    return list(rows.values())


def _with_default(cases: Iterable[str], variants: Sequence[str]) -> Trainings:
    return Trainings(product(cases, ["default", *variants]))


def _gain(trainings: Trainings, case: str, figure: Figure, variant: str) -> float:
    return float(trainings.by_seed(case, figure, variant).mean() - trainings.by_seed(case, figure).mean())


def _paired(trainings: Trainings, case: str, figure: Figure, variant: str) -> str:
    """The default's mean, the variant's, and their difference seed by seed."""
    default = trainings.by_seed(case, figure)
    other = trainings.by_seed(case, figure, variant)
    return f"{default.mean():.3f} / {other.mean():.3f} ({mean_and_sd(default - other, signed=True)})"


def main() -> None:
    """Measure, and publish the tables."""
    publish("benchmarks.md", "untrained", untrained_rows())
    publish("benchmarks.md", "history", history_rows())
    publish("benchmarks.md", "strategy", strategy_rows())
    publish("benchmarks.md", "balancing", balancing_rows())
    publish("benchmarks.md", "further members", further_member_rows())


if __name__ == "__main__":
    main()

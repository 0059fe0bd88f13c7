"""Stage 2: averaging a network, and then refitting its last layer."""

import io
import math
import warnings
from dataclasses import dataclass

import numpy as np
import torch

from fedids.base import Array
from fedids.network import Network
from fedids.space import WINDOW
from fedids_protocol.members import ENCODERS, Classifier, Encoder
from fedids_protocol.questions.learning import FitReadout, Plan, TrainNetwork
from fedids_protocol.settings import Settings
from fedids_server.minimise import minimise
from fedids_server.stage import Stage, ask
from fedids_server.strategies import STRATEGIES

_WARM_UP_ROUNDS = 3
_READOUT_PENALTY_ROWS = 10.0


@dataclass(frozen=True)
class Trained:
    network: Network
    readout: Array | None
    losses: list[float]  # By round.


def average_network(member: str, plan: Plan, settings: Settings) -> Stage[Trained]:
    strategy, schedule = STRATEGIES[settings.strategy], settings.networks
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        network = ENCODERS[member](plan.space, len(plan.classes))
    parameters = torch.nn.utils.parameters_to_vector(network.parameters()).detach().numpy()
    drift = np.zeros_like(parameters) if strategy.control_variates and not network.benign_only else None
    velocity, losses = np.zeros_like(parameters), []
    for turn in range(schedule.rounds):
        pace = min((turn + 1) / _WARM_UP_ROUNDS, 1) * (1 + math.cos(math.pi * turn / schedule.rounds)) / 2
        (share, loss), change, *gradient = yield from ask(
            TrainNetwork(
                member=member,
                round=turn,
                parameters=parameters,
                learning_rate=schedule.learning_rate * pace,
                share_by_class_weight=strategy.share_by_class_weight,
                proximal=schedule.proximal * strategy.proximal,
                drift=drift,
            )
        )
        if share <= 0:
            break
        velocity = strategy.momentum * velocity + change / share
        parameters = (parameters + velocity).astype(np.float32)
        drift = (gradient[0] / share).astype(np.float32) if gradient else None
        losses.append(float(loss / share))
    torch.nn.utils.vector_to_parameters(torch.from_numpy(parameters), network.parameters())
    return Trained(Network(as_onnx(network)), _readout(network), losses)


def refit_readout(member: str, start: Array, plan: Plan, steps: int) -> Stage[Array]:
    opening = yield from ask(FitReadout(member=member, weights=start, with_curvature=True))
    weights, _ = yield from minimise(
        lambda weights: FitReadout(member=member, weights=weights),
        start,
        opening,
        steps=steps,
        penalty=_READOUT_PENALTY_ROWS / sum(plan.class_rows),
        anchor=start,
        first_step=0.3,
    )
    return weights


def _readout(network: Encoder) -> Array | None:
    if not isinstance(network, Classifier):
        return None
    return torch.column_stack([network.readout.weight, network.readout.bias]).detach().double().numpy()


def as_onnx(network: Encoder) -> bytes:
    example = torch.zeros((2, WINDOW, network.inputs) if network.reads_history else (2, network.inputs))
    graph = io.BytesIO()
    # The newer exporter takes seconds, and writes this machine's source paths into the file.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            (example,),
            graph,  # type: ignore[arg-type]
            input_names=["inputs"],
            output_names=["embedding"],
            dynamic_axes={"inputs": {0: "rows"}, "embedding": {0: "rows"}},
            opset_version=17,
            dynamo=False,
        )
    return graph.getvalue()

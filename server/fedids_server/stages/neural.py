"""Stage 2: averaging a network, and then refitting its last layer."""

import io
import math
import warnings
from dataclasses import dataclass

import numpy as np
import torch

from fedids.errors import InputError
from fedids.features.schema import WINDOW, BinnedBatch, FeatureSchema
from fedids.model.onnx_network import Network
from fedids.types import Array
from fedids_networks import Classifier, Encoder, build
from fedids_protocol.queries.neural import FitReadout, TrainNetwork
from fedids_protocol.queries.schema import GlobalSchema
from fedids_protocol.settings import Settings
from fedids_server.engine.lbfgs import minimise
from fedids_server.engine.stage import Stage, ask
from fedids_server.strategies import strategy_of

_WARM_UP_ROUNDS = 3
_READOUT_PENALTY_ROWS = 10.0


@dataclass(frozen=True)
class Trained:
    network: Network
    readout: Array  # Empty unless it classifies.
    losses: list[float]  # By round.


def average_network(member: str, global_schema: GlobalSchema, cohort: list[str], settings: Settings) -> Stage[Trained]:
    strategy, schedule = strategy_of(settings), settings.networks
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        network = build(
            member,
            settings.members[member],
            global_schema.feature_schema,
            len(global_schema.classes),
            global_schema.history_summaries,
        )
    learning, statistics = network.shared_state()
    parameters = torch.nn.utils.parameters_to_vector([*learning, *statistics]).detach().numpy()
    learned = sum(parameter.numel() for parameter in learning)
    global_control = np.zeros_like(parameters) if strategy.control_variates and not network.benign_only else None
    losses, taking_part = [], math.ceil(schedule.participation * len(cohort))
    for turn in range(schedule.rounds):
        pace = min((turn + 1) / _WARM_UP_ROUNDS, 1) * (1 + math.cos(math.pi * turn / schedule.rounds)) / 2
        drawn = np.random.default_rng([settings.seed, turn]).permutation(cohort).tolist()
        (share, loss), change, *gradient = yield from ask(
            TrainNetwork(
                member=member,
                round=turn,
                parameters=parameters,
                learning_rate=schedule.learning_rate * pace,
                share_by_class_weight=strategy.share_by_class_weight,
                proximal=schedule.proximal * strategy.proximal,
                global_control=global_control,
                sites=drawn[:taking_part] if taking_part < len(cohort) else None,
            )
        )
        if share <= 0:
            continue
        change /= share
        parameters = (parameters + np.r_[strategy.step(change[:learned]), change[learned:]]).astype(np.float32)
        global_control = (gradient[0] / share).astype(np.float32) if gradient else None
        losses.append(float(loss / share))
    torch.nn.utils.vector_to_parameters(torch.from_numpy(parameters), [*learning, *statistics])
    return Trained(Network(as_onnx(network)), _readout(network), losses)


def refit_readout(member: str, start: Array, global_schema: GlobalSchema, steps: int) -> Stage[Array]:
    opening = yield from ask(FitReadout(member=member, weights=start, with_hessian=True))
    weights, _ = yield from minimise(
        lambda weights: FitReadout(member=member, weights=weights),
        start,
        opening,
        steps=steps,
        penalty=_READOUT_PENALTY_ROWS / sum(global_schema.class_rows),
        anchor=start,
        first_step=0.3,
    )
    return weights


def _readout(network: Encoder) -> Array:
    if not isinstance(network, Classifier):
        return np.zeros((0, 0))
    return torch.column_stack([network.readout.weight, network.readout.bias]).detach().double().numpy()


def check_exportable(network: Encoder, feature_schema: FeatureSchema) -> None:
    try:
        Network(as_onnx(network)).embed(
            BinnedBatch(feature_schema, np.zeros((3, len(feature_schema.columns)), np.uint8))
        )
    except Exception as error:  # It is somebody else's code, which may raise anything.
        raise InputError(f"it cannot be run from a model file: {str(error).splitlines()[0][:200]}") from error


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

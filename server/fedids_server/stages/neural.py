"""The networks: federated averaging, and then a refit of each classifier's readout (its last layer)."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from fedids.model.onnx_network import Network
from fedids.types import Float64Array
from fedids_networks import Classifier, Encoder, build
from fedids_protocol.queries.neural import FitReadout, StartReadoutFit, TrainNetwork, UseEncoders
from fedids_protocol.queries.schema import GlobalSchema
from fedids_protocol.settings import NetworkSettings, Settings
from fedids_server.engine.context import TrainingContext
from fedids_server.engine.lbfgs import L2Penalty, minimise
from fedids_server.engine.onnx_export import as_onnx
from fedids_server.engine.stage import Result, Stage, ask, starting_with
from fedids_server.strategies import new_strategy

_WARM_UP_ROUNDS = 3
_READOUT_PENALTY_ROWS = 10.0  # The pull towards the averaged readout is worth this many rows.
_READOUT_FIRST_STEP = 0.3


@dataclass(frozen=True)
class TrainedNetwork:
    """A network after federated averaging.

    Attributes:
        network: Its exported graph.
        readout: (classes, embedding width + 1) with the bias last, or None unless it is a classifier.
        losses: The sites' weighted mean loss in each network round.
    """

    network: Network
    readout: Float64Array | None
    losses: list[float]


def build_network(member: str, global_schema: GlobalSchema, settings: Settings) -> Encoder:
    """A member of the recipe, with random parameters."""
    return build(
        member,
        settings.members[member],
        global_schema.feature_schema,
        len(global_schema.classes),
        global_schema.history_summaries,
    )


def average_network(member: str, context: TrainingContext) -> Stage[TrainedNetwork]:
    """Train a member by the settings' strategy, in `[networks] rounds` rounds."""
    settings = context.settings
    strategy = new_strategy(settings)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        network = build_network(member, context.global_schema, settings)
    trainable, statistics = network.shared_state()
    trainable_count = sum(tensor.numel() for tensor in trainable)
    parameters = torch.nn.utils.parameters_to_vector([*trainable, *statistics]).detach().numpy()
    # Benign rows are one class, so there is no skew of labels for control variates to correct.
    global_control = np.zeros_like(parameters) if strategy.control_variates and not network.benign_only else None

    losses = []
    for network_round in range(settings.networks.rounds):
        query = TrainNetwork(
            member=member,
            round=network_round,
            parameters=parameters,
            learning_rate=_learning_rate(settings.networks, network_round),
            share_by_class_weight=strategy.share_by_class_weight,
            proximal=settings.networks.proximal if strategy.proximal else 0.0,
            global_control=global_control,
            sites=_sampled_sites(context, network_round),
        )
        total = yield from ask(query)
        if total.site_weight <= 0:  # None of this round's sites has rows to train on.
            continue
        change, statistics_change = np.split(total.weighted_change / total.site_weight, [trainable_count])
        parameters = (parameters + np.r_[strategy.step(change), statistics_change]).astype(np.float32)
        if total.weighted_gradient is not None:
            global_control = (total.weighted_gradient / total.site_weight).astype(np.float32)
        losses.append(total.weighted_loss / total.site_weight)

    torch.nn.utils.vector_to_parameters(torch.from_numpy(parameters), [*trainable, *statistics])
    return TrainedNetwork(Network(as_onnx(network)), _readout(network), losses)


def on_embeddings(networks: dict[str, Network], stage: Stage[Result]) -> Stage[Result]:
    """Run a stage that needs the trained networks' embeddings at the sites."""
    graphs = {member: network.graph for member, network in networks.items()}
    return starting_with(UseEncoders(graphs=graphs), stage)


def refit_readout(member: str, averaged: Float64Array, global_schema: GlobalSchema, steps: int) -> Stage[Float64Array]:
    """Fit a (classes, embedding width + 1) readout as if the sites' rows were pooled. It needs `on_embeddings`."""
    at_start = yield from ask(StartReadoutFit(member=member, weights=averaged))
    best = yield from minimise(
        lambda weights: FitReadout(member=member, weights=weights),
        averaged,
        at_start.first_order(),
        at_start.hessian,
        penalty=L2Penalty(_READOUT_PENALTY_ROWS / global_schema.labelled_rows, centre=averaged),
        steps=steps,
        first_step=_READOUT_FIRST_STEP,
    )
    return best.weights.astype(np.float64)


def _learning_rate(settings: NetworkSettings, network_round: int) -> float:
    """A linear warm-up, and a cosine decay."""
    warm_up = min((network_round + 1) / _WARM_UP_ROUNDS, 1)
    decay = (1 + math.cos(math.pi * network_round / settings.rounds)) / 2
    return settings.learning_rate * (warm_up * decay)


def _sampled_sites(context: TrainingContext, network_round: int) -> list[str] | None:
    """The sites that train in a round, or None for all."""
    count = math.ceil(context.settings.networks.participation * len(context.cohort))
    if count >= len(context.cohort):
        return None
    random = np.random.default_rng([context.settings.seed, network_round])
    return [str(site) for site in random.permutation(context.cohort)[:count]]


def _readout(network: Encoder) -> Float64Array | None:
    if not isinstance(network, Classifier):
        return None
    return torch.column_stack([network.readout.weight, network.readout.bias]).detach().double().numpy()
